import operator
import re
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import tree as theirs

import gputrees as gt
from gputrees.data.schema import NUMBER
from gputrees.explain.thresholds import spell
from tests.behaviour.tables import FRAME, FRAME_Y, smooth_table
from tests.explain.conftest import awkward_model

TESTS = {"<=": operator.le, ">": operator.gt}


def parsed(text, like):
    if isinstance(like, pd.Timedelta):
        return pd.Timedelta(text.replace("d", " days"))
    return pd.Timestamp(text) if hasattr(like, "year") else Decimal(text)


def holds(condition, row):
    """Read a rule as a person would."""
    if between := re.fullmatch(r"(.*) < (.*) (<= .*)", condition):
        low, name, rest = between.groups()
        return holds(f"{name} > {low}", row) and holds(f"{name} {rest}", row)
    name, sign, rest = re.fullmatch(r"(.*?) (<=|>|=|!=|not in|in|is) (.*)", condition).groups()
    if pd.isna(value := row[name]):
        return rest == "missing" or rest.endswith(" or missing")
    rest = rest.removesuffix(" or missing")
    if sign in TESTS:
        threshold = parsed(rest, value)
        return TESTS[sign](
            Decimal(str(value * 1)) if isinstance(threshold, Decimal) else type(threshold)(value), threshold
        )
    if sign == "is":
        return rest == "not missing"
    return (value in [own.strip('"') for own in rest.strip("{}").split(", ")]) == (sign in ("=", "in"))


def followed(model, frame, **options):
    """Return the ending that each row reaches in the text."""
    text = gt.export_text(model, max_depth=None, max_categories=None, **options)
    lines, endings = re.findall(r"^((?:\|   )*)\|--- (.*)", text, re.MULTILINE), []
    for row in frame.to_dict("records"):
        indent = ""
        for own, line in lines:
            if own == indent and line.startswith(("class: ", "value: ")):
                endings.append(line[7:])
                break
            if own == indent and holds(line, row):
                indent += "|   "
    return endings


@pytest.mark.parametrize(
    ("model", "frame"),
    [
        (gt.DecisionTreeClassifier(), FRAME),
        (gt.DecisionTreeClassifier(splitter="random", random_state=0), FRAME),
        (gt.DecisionTreeClassifier(max_bins=8), FRAME),
        (gt.C45Classifier(prune=False), FRAME.drop(columns="empty").dropna()),
        (gt.ID3Classifier(max_bins=4), FRAME.drop(columns="empty").dropna()),
    ],
    ids=["exact", "random", "binned", "c45", "id3"],
)
def test_following_the_text_gives_the_predictions(model, frame):
    model.fit(frame, FRAME_Y[frame.index])
    assert followed(model, frame) == list(map(str, model.predict(frame)))


def test_boosted_trees_add_up_to_the_scores():
    frame = FRAME.assign(shop=[f"shop {at % 23}" for at in range(400)])
    model = gt.GradientBoostingClassifier(n_estimators=2, min_samples_leaf=3).fit(
        frame, FRAME_Y + (frame.index % 23 < 9)
    )
    new = frame[:100].mask(np.random.default_rng(0).random((100, 10)) < 0.2)
    added = sum(np.array(followed(model, new, tree=number), float) for number in (2, -1))
    np.testing.assert_allclose(model.start_scores_[2] + added, model.decision_function(new)[:, 2], atol=1e-3)
    assert gt.export_text(model, tree=4).startswith("Tree 4 of 6: its values add to the score of 1\n")
    assert re.search(r"shop in \{shop \d+, shop \d+ and \d+ more\}", gt.export_text(model, max_categories=2))


@pytest.mark.parametrize(
    ("values", "threshold"),
    [
        ([1.9, 3.0], "2.45"),
        ([20240115, 20240116], "20240115.5"),
        ([2**60, 2**60 + 1], "1152921504606846976.5"),
        ([1e-9, 2e-9], "1.5e-9"),
        ([1.0, 1 + 2**-40], "1.0000000000005"),
        ([-1.0, 1.0], "0"),
        ([1e300, 3e300], "2e+300"),
        (pd.to_datetime(["1960-01-01", "1960-01-03"]), "1960-01-02"),
        (pd.to_datetime([1_700_000_000_000_000_001, 1_700_000_000_000_000_002]), "2023-11-14 22:13:20.000000001"),
        (pd.to_timedelta([-50, -10], "h"), "-1d 06:00:00"),
        (pd.to_timedelta([0, 20], "s"), "00:00:10"),
    ],
)
def test_a_threshold_is_in_its_columns_terms(values, threshold):
    model = gt.DecisionTreeClassifier().fit(pd.DataFrame({"x": values}), [0, 1])
    assert gt.export_text(model).split("\n")[0].removesuffix(" or missing") == f"|--- x <= {threshold}"


@given(st.floats(-1e300, 1e300), st.integers(1, 2**40), st.sampled_from([None, 0, 2]))
def test_neighbouring_thresholds_look_different(first, steps, decimals):
    both = np.array([first, first + steps * np.spacing(2 * abs(first))])
    low, high = (Decimal(spell(own, NUMBER, both, decimals)) for own in both.tolist())
    assert low < high


def test_leaves_far_from_zero_look_different():
    model = gt.DecisionTreeRegressor().fit([[0], [1]], [1e9 + 0.25, 1e9 + 0.5])
    assert re.findall("value: (.*)", gt.export_text(model)) == ["1000000000.25", "1000000000.5"]


def test_the_layout_and_the_depth_are_scikit_learns():
    X, y = smooth_table(200)
    options = {"feature_names": ["a", "b", "c"], "max_depth": 1, "spacing": 2}
    one, other = (
        re.findall(
            r"^[| -]+(?:\w [<>]|truncated)",
            module.export_text(module.DecisionTreeRegressor().fit(X, y), **options),
            re.M,
        )
        for module in (gt, theirs)
    )
    assert one == other
    assert len(one) == 10


def test_a_truncated_branch_sums_up_its_leaves():
    model = gt.DecisionTreeClassifier().fit([[0], [1], [2], [3], [4]], [0, 0, 1, 0, 1], [4, 4, 2, 1, 2])
    text = gt.export_text(model, max_depth=0, show_weights=True, class_names=["no", "yes"])
    assert text.endswith("truncated branch of 3 leaves, class: yes, weights: {yes: 4, no: 1}\n")


def test_a_deep_tree_needs_no_recursion():
    rows = np.arange(sys.getrecursionlimit() + 200)
    model = gt.DecisionTreeClassifier().fit(rows[:, None], rows % 2)
    assert model.get_depth() > sys.getrecursionlimit()
    assert gt.export_text(model, max_depth=None).count("class") == len(rows)
    assert len(gt.plot_tree(model, max_leaves=4).texts) == 7


def test_names_cannot_move_the_cursor():
    text = gt.export_text(awkward_model()[0])
    assert r"a\x1b[31m\n\u202eb <= " in text
    assert text.replace("\n", "").isprintable()


def test_every_family_is_printed_or_refused(loaded):
    if ("trees_" in vars(loaded) and not hasattr(loaded, "detect")) or hasattr(loaded, "tree_"):
        assert re.search(r"\|--- (class|value): ", gt.export_text(loaded, tree=-1, show_weights=True))
    else:
        with pytest.raises(ValueError, match=r"estimators_|pixels"):
            gt.export_text(loaded)


@pytest.mark.parametrize(
    "options", [{"tree": 9999}, {"feature_names": ["a"]}, {"class_names": "ab"}, {"max_depth": -1}, {"spacing": 0}]
)
def test_a_bad_argument_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        gt.export_text(awkward_model()[0], **options)


def test_another_librarys_tree_is_refused():
    with pytest.raises(TypeError, match="gputrees' estimators"):
        gt.export_text(theirs.DecisionTreeRegressor())

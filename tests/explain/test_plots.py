import sys
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_rgba
from scipy import sparse

import gputrees as gt
from gputrees.explain.canvas import GREY
from tests.behaviour.tables import FRAME, FRAME_Y, smooth_table
from tests.explain.conftest import AWKWARD, awkward_model
from tests.storage import models
from tests.support import on_gpu


def drawn(ax):
    """Drawing is when bad mathematics raises. Nothing may be cut off."""
    ax.figure.canvas.draw()
    corners = ax.get_tightbbox(bbox_extra_artists=ax.texts).corners()
    assert ax.figure.bbox.padded(1).count_contains(corners) == 4
    return ax


def labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.parametrize("size", [None, (6, 4)])
def test_a_trees_boxes_do_not_overlap(size):
    given = size and pyplot.subplots(figsize=size)[1]
    ax = drawn(gt.plot_tree(awkward_model()[0], max_leaves=10, ax=given))
    assert given in (None, ax)
    boxes = [text.get_bbox_patch().get_window_extent() for text in ax.texts]
    assert len(boxes) == 19
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


def test_boxes_show_what_is_asked_for():
    model = gt.DecisionTreeClassifier().fit({"age": [9, 30, 40, 50]}, [0, 1, 1, 1])
    ax = gt.plot_tree(
        model, class_names=["child", "adult"], label="root", impurity=True, node_ids=True, proportion=True
    )
    assert [text.get_text().split("\n") for text in ax.texts] == [
        ["node: #0", "class: adult (75%)", "samples: 100.0%", "gini: 0.375"],
        ["age <= 19.5", "#1", "child (100%)", "25.0%", "0"],
        ["age > 19.5 or missing", "#2", "adult (100%)", "75.0%", "0"],
    ]


def test_a_split_with_thousands_of_branches_shows_the_heaviest():
    shops = [f"s{at}" for at in (*range(3000), 7, 7, 2999)]
    ax = drawn(gt.plot_tree(gt.ID3Classifier().fit({"shop": shops}, [len(own) % 2 for own in shops]), max_leaves=3))
    assert [text.get_text().split("\n")[0] for text in ax.texts[1:]] == [
        "shop = s2999",
        "shop = s7",
        "2,998 more branches",
    ]


def test_wide_splits_of_one_level_share_the_room():
    rows = np.arange(200)
    X = {"half": [str(own) for own in rows // 100], "shop": [str(own) for own in rows % 50]}
    ax = gt.plot_tree(gt.ID3Classifier().fit(X, 2 * (rows // 100) + (rows % 50 < 5)), max_leaves=8)
    assert sum(text.get_text() == "47 more branches" for text in ax.texts) == 2


def test_every_family_of_trees_is_drawn(loaded):
    if "_members_" in vars(loaded) or hasattr(loaded, "detect"):
        with pytest.raises(ValueError, match=type(loaded).__name__):
            gt.plot_tree(loaded)
    else:
        assert 3 <= len(gt.plot_tree(loaded, max_leaves=3, impurity=True).texts) <= 5


def test_importances_are_sorted_bars():
    model, X = awkward_model()
    ax, order = drawn(gt.plot_importances(model, "gain")), np.argsort(-model.importances("gain"))
    assert [bar.get_width() for bar in ax.patches] == model.importances("gain")[order].tolist()
    assert labels(ax).index(AWKWARD["mass [kg]"]) == order.tolist().index(0)
    assert labels(gt.plot_importances(model, "gain", max_features=2, feature_names=range(X.shape[1]))) == list(
        map(str, order[:2])
    )


def test_a_default_fit_has_a_learning_curve():
    model, _ = awkward_model()
    curve, kept = drawn(gt.plot_learning_curve(model)).lines
    np.testing.assert_allclose(curve.get_ydata(), -model.fold_scores_.mean(axis=0))
    assert (curve.get_label(), kept.get_xdata()[0]) == ("5 held-out folds", model.n_estimators_)


def test_a_learning_curve_by_a_scorer():
    X, y = smooth_table(200)
    model = gt.GradientBoostingRegressor(n_estimators=5, scoring="r2").fit(X, y, X_val=X[:50], y_val=y[:50])
    ax = gt.plot_learning_curve(model)
    assert ax.get_ylabel() == "r2"
    assert [line.get_ydata()[-1] for line in ax.lines[:2]] == pytest.approx(
        [model.score(X, y), model.score(X[:50], y[:50])]
    )


def test_a_learning_curve_of_given_rows():
    model = models.fitted("adaboost-classes")
    (curve,) = gt.plot_learning_curve(model, models.X, models.LABELS).lines
    assert curve.get_ydata()[1:].tolist() == list(model.staged_score(models.X, models.LABELS))
    with pytest.raises(ValueError, match="Pass X and y"):
        gt.plot_learning_curve(model)
    with pytest.raises(ValueError, match="fitted in rounds"):
        gt.plot_learning_curve(models.fitted("forest-values"))


def swarms(ax):
    """Return the SHAP values and the colours of each feature's dots."""
    dots = ax.collections[0]
    rows = np.rint(dots.get_offsets()[:, 1])
    return {
        name: (dots.get_offsets()[rows == at, 0], dots.get_facecolors()[rows == at])
        for at, name in enumerate(labels(ax))
    }


def test_a_beeswarms_colours_follow_the_values():
    model, X = awkward_model()
    found = swarms(drawn(gt.plot_shap_summary(model, X[X.columns[::-1]])))
    values, colours = found[AWKWARD["mass [kg]"]]
    is_grey = (colours == to_rgba(GREY)).all(axis=1)
    assert sorted(values[is_grey]) == sorted(model.shap_values(X)[FRAME["mass [kg]"].isna(), 0])
    assert np.corrcoef(values[~is_grey], colours[~is_grey, 0])[0, 1] > 0.5
    assert (found[AWKWARD["city"]][1] == to_rgba(GREY)).all()
    sizes = [np.abs(values).mean() for values, _ in found.values()]
    assert sizes == sorted(sizes, reverse=True)


@pytest.mark.parametrize(
    ("name", "output", "slot", "explained"),
    [
        ("boosting-classes", "middle", 2, "the score of middle"),
        ("boosting-quantiles", 1, 1, "quantile 0.2"),
        ("extra-classes", None, 1, "the probability of True"),
        ("tree-classes", (1, 2), 4, "the probability of 2 in output 1"),
    ],
)
def test_a_beeswarm_shows_the_chosen_output(name, output, slot, explained):
    model = models.fitted(name)
    ax = gt.plot_shap_summary(model, models.X, output=output)
    assert sorted(swarms(ax)["size"][0]) == sorted(model.shap_values(models.X)[:, 0, slot])
    assert ax.get_xlabel().endswith(explained)
    with pytest.raises((ValueError, TypeError), match="output"):
        gt.plot_shap_summary(model, models.X, output="none")


def test_the_first_of_two_classes_mirrors_the_second():
    model, X = awkward_model()
    ax = drawn(gt.plot_shap_summary(model, X, output=model.classes_[0]))
    assert sorted(swarms(ax)["price"][0]) == sorted(-model.shap_values(X)[:, 7])


@pytest.mark.parametrize("contain", [np.ndarray.tolist, sparse.coo_array, pl.DataFrame])
def test_a_beeswarm_samples_any_container(contain):
    X, y = smooth_table(100)
    model = gt.DecisionTreeRegressor(max_depth=3).fit(X, y)
    values, _ = swarms(gt.plot_shap_summary(model, contain(X), max_rows=30))["x0"]
    assert len(values) == 30
    assert set(values) <= set(model.shap_values(X)[:, 0])


def test_plots_take_rows_on_a_gpu(gpu_device):
    X, y = smooth_table(50)
    model = gt.GradientBoostingRegressor(n_estimators=2).fit(X, y)
    assert sorted(swarms(gt.plot_shap_summary(model, on_gpu(X)))["x0"][0]) == sorted(model.shap_values(X)[:, 0])
    assert gt.plot_learning_curve(model, on_gpu(X), on_gpu(y)).lines[0].get_ydata()[-1] == model.score(X, y)


def test_without_matplotlib_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"gputrees\[plot\]"):
        gt.plot_tree(gt.DecisionTreeClassifier(max_depth=1).fit(FRAME, FRAME_Y))

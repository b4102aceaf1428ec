"""Past a stated limit a fit is refused, before it does any work."""

import numpy as np
import pytest

from gputrees.data import schema
from tests.behaviour.families import assert_separates, families, first_reader
from tests.behaviour.tables import pd


def zeros(rows, columns=1):
    return np.broadcast_to(0.0, (rows, columns))


@families()
def test_too_many_rows_or_columns(family):
    with pytest.raises(ValueError, match=f"{2**30} rows, over the limit of {2**30 - 1}"):
        family.fit(zeros(2**30), None, qid=[])
    with pytest.raises(ValueError, match=f"{2**24 + 1} columns, over the limit of {2**24}"):
        family.fit(zeros(2, 2**24 + 1), [0, 1])


@families("classifier")
def test_a_classifier_refuses_quantities_and_ids(family):
    with pytest.raises(ValueError, match=r"continuous.*0\.5"):
        family.fit(zeros(2), [0.5, 1.0])
    for ids in (np.arange(10_001), np.arange(10_001).astype(str)):
        with pytest.raises(ValueError, match=r"10001 classes, over the limit of 10000\. Is it an id"):
            family.fit(zeros(len(ids)), ids)


@families("classifier", "boosted")
@pytest.mark.parametrize(("rows", "limit"), [(101, 100), (3000, 600), (50_000, 2000), (400_000, 500)])
def test_boosting_takes_fewer_classes(family, rows, limit):
    with pytest.raises(ValueError, match=f"{limit + 1} classes, over the limit of {limit} for boosting on {rows} rows"):
        family.fit(zeros(rows), np.arange(rows) % (limit + 1))


@families("classifier", "deep")
def test_trees_take_fewer_classes_where_each_costs_for_every_row(family):
    X, y = zeros(40_000), np.arange(40_000) % 5001
    assert len(family.quick_fit(X, y).classes_) == 5001
    weighing = {"bootstrap": False} if family.takes("bootstrap") else {}
    with pytest.raises(ValueError, match="limit of 5000 for weighted trees"):
        family.fit(X, y, np.full(len(y), 0.5), **weighing)
    for name, parameters in {
        "criterion": {"criterion": "entropy"},
        "oob_score": {"oob_score": True, "bootstrap": True},
    }.items():
        if family.takes(name):
            with pytest.raises(ValueError, match=f"limit of 5000 for {name}"):
                family.fit(X, y, **parameters)


@families()
def test_a_column_of_ids_fits(family):
    y = np.arange(66_000) % 2
    X = pd.DataFrame({"id": np.arange(len(y)).astype(str), "signal": y})
    model = family.quick_fit(X, y)
    assert first_reader(model).schema_.features[0].categories == ()
    assert_separates(model, X[:2], y[:2])


@families()
def test_past_the_limit_only_rare_categories_are_left_out(family, monkeypatch):
    def categories(**counts):
        X = np.repeat(list(counts), list(counts.values()))[:, None]
        return first_reader(family.quick_fit(X, 1 * (X[:, 0] == "b"))).schema_.features[0].categories

    monkeypatch.setattr(schema, "MOST_CATEGORIES", 2)
    assert categories(a=1, b=20) == ("a", "b")
    assert categories(a=1, b=20, c=1) == ("b",)
    with pytest.warns(UserWarning, match="column 0 of X has 3 repeated categories, over the limit of 2"):
        assert categories(a=9, b=20, c=10) == ("b", "c")
    with pytest.raises(ValueError, match="column 0 of X has 3 categories of 10 rows or more, over the limit of 2"):
        categories(a=10, b=20, c=10)

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import Ridge

import gputrees as gt
from gputrees.data import binning, tables
from gputrees.estimators.boosting import defaults
from gputrees_backends.cpu.backend import CpuBackend
from gputrees_backends.cuda.backend import CudaBackend
from tests.support import assert_same_model, classes_of


def thin_table(rows=400, columns=30, seed=0):
    """Return a matrix with a column of each awkward kind, and a signal."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < rng.choice([0.01, 0.05, 0.2], columns))
    X[:, 0] = rng.normal(size=rows)
    X[:, 1] = np.where(rng.random(rows) < 0.2, np.nan, rng.integers(1, 4, rows))
    X[:, 2] = rng.choice([0, 0, 0, 1, -1, np.nan, np.inf], rows)
    X[:, 3] = 0
    X[:, 4:12] = X[:, 4:12] != 0
    X[:, 12] = X[:, 5]
    X[:, 13] = -np.abs(X[:, 13])
    X[-20:] = X[-21]
    finite = np.nan_to_num(X, nan=2.0, posinf=-2.0)
    return X, finite @ (rng.normal(size=columns) / (0.3 + finite.std(axis=0))) + 0.3 * rng.normal(size=rows)


@pytest.fixture
def by_entries(monkeypatch):
    monkeypatch.setattr(tables, "MOST_THIN_SHARE", 1.0)


def boosting(**given):
    return gt.GradientBoostingRegressor(**{"n_estimators": 4, "min_samples_leaf": 2} | given)


# The model, and its classes: 0 for one value, -2 for two values.
ON_EVERY_DEVICE = {
    "tree": (gt.DecisionTreeRegressor(), 0),
    "forest": (gt.RandomForestClassifier(3, oob_score=True), 3),
    "extra trees": (gt.ExtraTreesClassifier(2, max_features=0.5), 2),
    "boosting": (gt.GradientBoostingClassifier(n_estimators=2, subsample=0.7, max_bins=8, early_stopping=True), 3),
}
ON_THE_CPU = {
    "entropy": (gt.DecisionTreeClassifier(criterion="entropy", min_samples_leaf=4), 5),
    "many classes": (gt.DecisionTreeClassifier(max_bins=6, class_weight="balanced"), 20),
    "one feature": (gt.RandomForestClassifier(4, max_features=1), 2),
    "median": (gt.DecisionTreeRegressor(criterion="absolute_error", max_leaf_nodes=30), 0),
    "poisson": (gt.RandomForestRegressor(2, criterion="poisson", min_weight_fraction_leaf=0.02), 7),
    "monotonic": (gt.RandomForestRegressor(3, monotonic_cst={0: 1, 5: -1, 14: 1}), 0),
    "outputs": (gt.ExtraTreesRegressor(3, min_samples_leaf=3), -2),
    "bagging": (gt.BaggingRegressor(max_features=0.4, bootstrap_features=True, n_estimators=3), 0),
    "adaboost": (gt.AdaBoostClassifier(n_estimators=5), 3),
    "adaboost.r2": (gt.AdaBoostRegressor(n_estimators=5), 0),
    "leaf budget": (boosting(max_leaf_nodes=9, max_features=0.5, max_bins=None), 0),
    "line search": (boosting(loss="quantile", quantile=[0.2, 0.8], subsample=0.8), 0),
    "bounded": (boosting(monotonic_cst={0: 1, 5: -1}, l1_regularization=0.5, interaction_cst="pairwise"), 0),
    "vector leaves": (boosting(early_stopping=True), -2),
}


def check_same_as_dense(model, classes, device, seed=0, rows=400, weighted=False):
    X, signal = thin_table(rows, seed=seed)
    y = classes_of(signal, classes) if classes > 0 else np.column_stack([signal, signal**2]) if classes else signal
    weights = np.random.default_rng(seed).choice([0, 0.3, 1, 40], rows) if weighted else None
    dense = seeded(model, "cpu").fit(X, y, weights)
    sparse = seeded(model, device).fit(sp.csr_array(X), y, weights)
    assert_same_model(sparse, dense)
    new = thin_table(100, seed=seed + 1)[0]
    for method in filter(lambda name: hasattr(dense, name), ("predict", "predict_proba", "apply")):
        np.testing.assert_array_equal(getattr(sparse, method)(sp.csc_matrix(new)), getattr(dense, method)(new))
    for name in ("oob_decision_function_", "validation_score_"):
        np.testing.assert_array_equal(getattr(sparse, name, 0), getattr(dense, name, 0))


def seeded(model, device):
    return type(model)(**model.get_params(deep=False) | {"random_state": 0, "device": device})


@pytest.mark.parametrize("name", ON_EVERY_DEVICE)
def test_entries_give_the_dense_model_on_any_device(by_entries, device, name):
    check_same_as_dense(*ON_EVERY_DEVICE[name], device)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", ON_EVERY_DEVICE | ON_THE_CPU)
def test_entries_give_the_dense_model(by_entries, name, weighted):
    for seed in range(1, 4):
        check_same_as_dense(*(ON_EVERY_DEVICE | ON_THE_CPU)[name], "cpu", seed, 300 * seed, weighted)


@pytest.mark.parametrize("share", [0.0, 1.0])
def test_values_that_the_sample_missed(monkeypatch, share):
    monkeypatch.setattr(tables, "MOST_THIN_SHARE", share)
    monkeypatch.setattr(binning, "SAMPLE_ROWS", 100)
    check_same_as_dense(boosting(max_bins=6), 0, "cpu", rows=1500)


def test_validation_rows_stages_and_the_search_for_rounds(by_entries, monkeypatch):
    monkeypatch.setattr(defaults, "FOLD_CELLS", 15_000)  # two folds
    (X, y), (X_val, y_val) = thin_table(), thin_table(seed=1)
    sparse = boosting(n_estimators=9).fit(sp.coo_array(X), y, X_val=sp.csr_array(X_val), y_val=y_val)
    dense = boosting(n_estimators=9).fit(X, y, X_val=X_val, y_val=y_val)
    np.testing.assert_array_equal(sparse.validation_score_, dense.validation_score_)
    np.testing.assert_array_equal(list(sparse.staged_predict(sp.csr_array(X))), list(dense.staged_predict(X)))
    default = gt.GradientBoostingRegressor(random_state=0, learning_rate=0.5)
    assert_same_model(seeded(default, "cpu").fit(sp.csr_array(X), y), default.fit(X, y))


def test_categorical_features_of_a_sparse_matrix():
    X, y = thin_table()
    dense = boosting(categorical_features=[1, 5]).fit(X, y)
    sparse = boosting(categorical_features=[1, 5]).fit(sp.csr_array(X), y)
    assert_same_model(sparse, dense)
    np.testing.assert_array_equal(sparse.predict(sp.csr_array(X)), dense.predict(X))


def test_repeated_unsorted_and_zero_entries_mean_what_scipy_says_and_stay_as_they_were(by_entries):
    rng = np.random.default_rng(0)
    parts = rng.integers(-1, 3, 600), rng.integers(0, 12, 600), np.arange(0, 601, 3)
    X, y = sp.csr_matrix(tuple(part.copy() for part in parts), shape=(200, 12)), rng.normal(size=200)
    assert_same_model(boosting().fit(X, y), boosting().fit(X.toarray(), y))
    np.testing.assert_array_equal([X.data, X.indices], parts[:2])


@pytest.mark.parametrize("form", ["bsr", "coo", "csc", "dia", "dok", "lil"])
def test_every_format(form):
    X = sp.csr_array(np.eye(4)).asformat(form)
    assert gt.DecisionTreeClassifier().fit(X, [0, 1, 0, 1]).predict(X).tolist() == [0, 1, 0, 1]


def test_no_entries_and_no_rows(device):
    model = boosting(device=device).fit(sp.csr_array((50, 4)), np.arange(50))
    np.testing.assert_allclose(model.predict(sp.csr_array((2, 4))), 24.5)
    assert model.predict(sp.csr_array((0, 4))).shape == (0,)
    assert gt.DecisionTreeRegressor(device=device).fit(sp.csr_array((50, 4)), np.arange(50)).get_n_leaves() == 1


def test_an_index_out_of_range_is_refused():
    X = sp.csr_array(np.eye(3))
    X.indices[1] = 7
    with pytest.raises(ValueError, match="must be < 3"):
        boosting().fit(X, [1, 2, 3])


def test_other_estimators_get_sparse_parts():
    X, y = thin_table()
    X = np.nan_to_num(X, posinf=0)
    model = gt.BaggingRegressor(Ridge(tol=1e-12), 3, max_features=0.5, random_state=0)
    np.testing.assert_allclose(model.fit(sp.csc_array(X), y).predict(sp.csc_array(X)), model.fit(X, y).predict(X), 1e-6)


def test_a_table_of_ten_billion_cells_is_never_spelled_out():
    rows, y = np.arange(100_000), np.arange(100_000) % 50 == 0
    X = sp.csr_array((np.ones(len(rows)), (rows, np.where(y, 99_999, rows % 99_999))), shape=(len(rows), len(rows)))
    for model in gt.GradientBoostingClassifier(n_estimators=30), gt.DecisionTreeClassifier():
        np.testing.assert_array_equal(model.fit(X, y).predict(X), y)


@pytest.mark.parametrize("classes", [0, 3])
def test_many_features_above_zero_with_ties_give_the_dense_model(device, classes):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 6, (700, 150)) * (rng.random((700, 150)) < np.minimum(1.5 / np.arange(1, 151), 0.4))
    X = np.repeat(X, 2, axis=1).astype(float)
    signal = X[:, :100] @ rng.normal(size=100)
    kind = gt.GradientBoostingClassifier if classes else gt.GradientBoostingRegressor
    model, y = kind(n_estimators=3, min_samples_leaf=3), classes_of(signal, classes) if classes else signal
    assert_same_model(seeded(model, device).fit(sp.csr_array(X), y), seeded(model, "cpu").fit(X, y))


@pytest.mark.parametrize("rounds", [3, 150])  # codes of one byte, and of two
def test_rows_are_predicted_from_their_used_columns_a_block_at_a_time(device, monkeypatch, rounds):
    X, signal = thin_table(1500)
    model = seeded(boosting(n_estimators=rounds, max_depth=5, max_bins=None), "cpu").fit(X, signal + 9 * X[:, 0])
    new, expected = X[:300], model.predict(X[:300])
    for backend in (CpuBackend, CudaBackend):
        monkeypatch.setattr(backend, "block_cells", 2000)
    monkeypatch.setattr(tables.SparseTable, "entries", None)
    monkeypatch.setattr(tables.SparseTable, "read", None)
    np.testing.assert_array_equal(model.set_params(device=device).predict(sp.csr_array(new)), expected)

"""What each estimator may ask of a GPU. Boosting gets 12 calls and one read a level; none copies rows in its loop."""

import numpy as np
import pytest
from scipy.sparse import random_array

from gputrees import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BaggingRegressor,
    BlendingClassifier,
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
    HoughForest,
    ID3Classifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from gputrees.data import binning
from gputrees.estimators.blending import pools
from gputrees.estimators.boosting import estimator
from gputrees.growth.stored.search import StoredSearch
from gputrees_backends.cuda.backend import CudaBackend
from tests.support import classes_of, messy_table, on_gpu

pytestmark = pytest.mark.emulated
ROWS = 6000


def costs(emulator, monkeypatch, classes, **parameters):
    X, signal = messy_table(ROWS)
    model = GradientBoostingClassifier(device="cuda", categorical_features=[3, 4], random_state=0, **parameters)
    levels, fork = [], StoredSearch.split_nodes
    with monkeypatch.context() as patch, emulator.counting(monkeypatch):
        patch.setattr(StoredSearch, "split_nodes", lambda *given, **named: levels.append(1) or fork(*given, **named))
        model.fit(X, classes_of(signal, classes))
    return len(levels), emulator.calls.total(), emulator.host_reads.total(), sum(emulator.transfers), model


@pytest.mark.parametrize(
    ("classes", "shape"),
    [
        (2, {"max_depth": 2}),
        (5, {"max_depth": 2}),
        (5, {"max_depth": 6, "subsample": 0.8}),
        (2, {"max_depth": 9, "min_samples_leaf": 1}),
        (2, {"max_leaf_nodes": 20}),
        (5, {"max_leaf_nodes": 20}),
    ],
    ids=str,
)
def test_calls_and_reads_for_each_level(emulator, monkeypatch, classes, shape):
    monkeypatch.setattr(CudaBackend, "unread_nodes", 0)
    # The difference between two fits leaves out what a fit pays once.
    short, long = (costs(emulator, monkeypatch, classes, n_estimators=rounds, **shape)[:3] for rounds in (2, 5))
    levels, calls, reads = (b - a for a, b in zip(short, long, strict=True))
    unsplit_levels = 3 if "max_leaf_nodes" in shape else 0  # a tree may end on a level that it searched in vain
    assert 6 * levels <= calls <= 12 * levels
    assert levels <= reads <= levels + unsplit_levels


@pytest.mark.parametrize(("classes", "depth"), [(2, 2), (5, 6), (2, 9)])
def test_rounds_of_a_limited_depth_read_nothing(emulator, monkeypatch, classes, depth):
    short, long = (costs(emulator, monkeypatch, classes, n_estimators=rounds, max_depth=depth)[:3] for rounds in (2, 5))
    planned_levels, calls, reads = (b - a for a, b in zip(short, long, strict=True))
    assert planned_levels == reads == 0
    assert 7 * depth <= calls / 3 <= 7 * depth + 8


def test_nothing_row_sized_moves_once_the_rounds_begin(emulator, monkeypatch):
    def rounds(count, verbose):
        emulator.transfers.clear()
        yield from range(count)

    monkeypatch.setattr(estimator, "rounds_with_progress", rounds)
    *_, moved, model = costs(emulator, monkeypatch, 2, n_estimators=3, max_depth=3)
    assert len(model.trees_.value) < moved < ROWS / 4


def test_host_input_goes_up_in_blocks(emulator, monkeypatch):
    X, signal = messy_table(ROWS)
    monkeypatch.setattr(CudaBackend, "block_cells", ROWS)
    monkeypatch.setattr(binning, "SAMPLE_ROWS", 1000)
    with emulator.counting(monkeypatch):
        GradientBoostingClassifier(n_estimators=1, max_bins=30, device="cuda").fit(X, signal > 1).predict(X)
    assert max(emulator.transfers) < X.size / 4


def test_device_input_stays_on_the_device(emulator, monkeypatch):
    X, signal = messy_table(ROWS)
    X = on_gpu(X)
    model = GradientBoostingClassifier(n_estimators=1, max_depth=2)
    with emulator.counting(monkeypatch):
        model.fit(X, signal > 1).predict_proba(X)
    assert [size for size in emulator.transfers if size >= ROWS] == [ROWS]  # the targets


TABLE, SIGNAL = messy_table(2400)
LABELS = classes_of(SIGNAL, 3)
THIN = random_array((len(TABLE), 40), density=0.04, random_state=0).tocsr()
ON_GPU = {"device": "cuda", "random_state": 0}


def boosted(rounds, y=SIGNAL, X=TABLE, **parameters):
    return GradientBoostingRegressor(n_estimators=rounds, max_depth=3, **parameters, **ON_GPU).fit(X, y)


def detector(depth):
    image = np.random.default_rng(0).random((41, 46, 3))
    forest = HoughForest(n_estimators=2, max_depth=depth, n_patches=len(TABLE), n_tests=5, **ON_GPU)
    return forest.fit([image, image[:17, :, 0]], [[[2, 3, 21, 24]], []])


# To the fit of n levels, trees or rounds (of depth 3, but for AdaBoost's stumps), and the calls and reads for each one.
STEPS = {
    "a tree's level": (lambda n: DecisionTreeClassifier(max_depth=n, **ON_GPU).fit(TABLE, LABELS), 4, 1),
    "a pruned level": (lambda n: DecisionTreeRegressor(max_depth=n, ccp_alpha=1e-4, **ON_GPU).fit(TABLE, SIGNAL), 7, 1),
    "a forest's level": (lambda n: RandomForestClassifier(2, max_depth=n, **ON_GPU).fit(TABLE, LABELS), 4, 1),
    "a sparse level": (lambda n: RandomForestRegressor(2, max_depth=n, **ON_GPU).fit(THIN, SIGNAL), 4, 1),
    "extra trees' level": (
        lambda n: ExtraTreesRegressor(2, max_depth=n, max_leaf_nodes=6, **ON_GPU).fit(TABLE, SIGNAL),
        7,
        1,
    ),
    "a tree out of bag": (
        lambda n: RandomForestRegressor(12 + n, max_depth=1, oob_score=True, **ON_GPU).fit(TABLE, SIGNAL),
        0,
        0,
    ),
    "a bagged tree": (
        lambda n: BaggingRegressor(DecisionTreeRegressor(max_depth=2), n, **ON_GPU).fit(TABLE, SIGNAL),
        0,
        0,
    ),
    "ID3's level": (lambda n: ID3Classifier(max_depth=n, **ON_GPU).fit(TABLE > 0, LABELS), 36, 6),
    "C4.5's level": (lambda n: C45Classifier(max_depth=n, **ON_GPU).fit(TABLE, LABELS), 90, 14),
    "a Hough level": (detector, 4, 1),
    "SAMME's round": (lambda n: AdaBoostClassifier(n_estimators=n, **ON_GPU).fit(TABLE, LABELS), 57, 19),
    "AdaBoost.R2's round": (lambda n: AdaBoostRegressor(n_estimators=n, **ON_GPU).fit(TABLE, SIGNAL), 63, 19),
    "Huber's round": (lambda n: boosted(n, loss="huber"), 37, 3),
    "a quantile's round": (lambda n: boosted(n, loss="quantile"), 41, 3),
    "a round of vectors": (lambda n: boosted(n, np.column_stack([SIGNAL, -SIGNAL]), vector_leaves=True), 54, 18),
    "a validated round": (lambda n: boosted(n, early_stopping=True), 37, 5),
    "a sparse round": (lambda n: boosted(n, X=THIN, min_samples_leaf=2), 41, 3),
    "a ranker's round": (
        lambda n: GradientBoostingRanker(n_estimators=n, max_depth=3, **ON_GPU).fit(
            TABLE, LABELS, qid=np.arange(len(TABLE)) // 20
        ),
        31,
        3,
    ),
}


def spent(emulator, monkeypatch, task, *arguments):
    """Return the calls, the reads and the elements moved."""
    with emulator.counting(monkeypatch):
        task(*arguments)
    return np.array([emulator.calls.total(), emulator.host_reads.total(), sum(emulator.transfers)])


@pytest.mark.parametrize("step", STEPS)
def test_what_one_more_step_costs_each_estimator(emulator, monkeypatch, step):
    fit, most_calls, most_reads = STEPS[step]
    short, long = (spent(emulator, monkeypatch, fit, count) for count in (2, 4))
    calls, reads, moved = (long - short) / 2
    assert calls <= most_calls
    assert reads <= most_reads
    assert 0 < moved < len(TABLE) / 2  # the new nodes, and no rows


@pytest.mark.parametrize(
    "step",
    [
        "a forest's level",
        "a bagged tree",
        "C4.5's level",
        "SAMME's round",
        "Huber's round",
        "a round of vectors",
        "a sparse round",
    ],
)
def test_predicting_and_explaining_cost_the_same_for_more_rows_and_trees(emulator, monkeypatch, step):
    X, small, large = THIN if "sparse" in step else TABLE, *map(STEPS[step][0], (2, 4))
    for method, most_calls in (("predict", 32), ("shap_values", 50)):
        few, many = (
            spent(emulator, monkeypatch, getattr(model, method), X[:rows]) for model, rows in ((small, 30), (large, 70))
        )
        assert 0 < many[0] <= min(few[0] + 2, most_calls)
        assert many[1] <= few[1] <= (5 if "sparse" in step else 1)


@pytest.mark.parametrize("method", ["linear", "stacking"])
def test_a_blend_reads_twice_and_moves_no_rows_for_each_step_of_its_search(emulator, monkeypatch, method):
    steps, minimise = [], pools.minimise

    def counted(measure, *given, **named):
        def measured(point):
            steps.append(spent(emulator, monkeypatch, measure, point))
            return measure(point)

        return minimise(measured, *given, **named)

    monkeypatch.setattr(pools, "minimise", counted)
    members = [DecisionTreeClassifier(max_depth=depth, device="cpu") for depth in (1, 2, 3)]
    BlendingClassifier(members, method=method, cv=2, **ON_GPU).fit(TABLE, LABELS)
    assert (np.max(steps, axis=0) <= (264, 2, 20)).all(), steps


def test_a_detection_costs_the_same_for_a_larger_image(emulator, monkeypatch):
    forest, image = detector(2), np.random.default_rng(1).random((50, 60, 3))
    small, large = (spent(emulator, monkeypatch, forest.detect, own) for own in (image[:30, :30], image))
    assert (large[:2] == small[:2]).all()
    assert (large[:2] <= (40, 3)).all(), large

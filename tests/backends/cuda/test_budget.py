"""What a fit may ask of a GPU: at most 12 device calls and one host read a level, and no rows copied after binning."""

import pytest

from gputrees import GradientBoostingClassifier
from gputrees.data import binning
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


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize(
    "shape",
    [
        {"max_depth": 2},
        {"max_depth": 6, "subsample": 0.8},
        {"max_depth": 9, "min_samples_leaf": 1},
        {"max_leaf_nodes": 20},
    ],
    ids=str,
)
def test_calls_and_reads_for_each_level(emulator, monkeypatch, classes, shape):
    # The difference between two fits leaves out what a fit pays once.
    short, long = (costs(emulator, monkeypatch, classes, n_estimators=rounds, **shape)[:3] for rounds in (2, 5))
    levels, calls, reads = (b - a for a, b in zip(short, long, strict=True))
    unsplit_levels = 3 if "max_leaf_nodes" in shape else 0  # a tree may end on a level that it searched in vain
    assert 6 * levels <= calls <= 12 * levels
    assert levels <= reads <= levels + unsplit_levels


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

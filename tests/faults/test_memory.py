import gc
import pickle
import re
import tracemalloc
from unittest.mock import Mock

import numpy as np
import pytest

from gputrees_backends.cpu.backend import CpuBackend
from gputrees_backends.cuda.backend import CudaBackend
from tests.faults.support import LABELS, X, each_family, make
from tests.support import assert_same_model

SIZES = r"([\d,]+) of its ([\d,]+) bytes are free"


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def bytes_in_arrays():
    return sum(trace.size for trace in tracemalloc.take_snapshot().traces if trace.domain == np.lib.tracemalloc_domain)


@each_family
def test_thirty_fits_hold_no_more_than_one(family, no_collector):
    model, held = make(family), []
    model.fit(X, LABELS).predict(X)
    tracemalloc.start()
    try:
        for fits in (1, 29):
            for _ in range(fits):
                model.fit(X, LABELS).predict(X)
            held.append(bytes_in_arrays())
    finally:
        tracemalloc.stop()
    assert 0 < held[1] <= held[0]


@pytest.mark.emulated
@each_family
def test_a_fit_and_a_prediction_leave_nothing_on_the_gpu(family, emulator, monkeypatch, no_collector):
    model = make(family, "cuda")
    with emulator.metering(monkeypatch):
        for _ in range(2):
            model.fit(X, LABELS).predict(X)
            assert emulator.peak > X.nbytes
            assert not emulator.held


@pytest.mark.emulated
@each_family
def test_a_fit_too_large_for_the_gpu(family, emulator, monkeypatch):
    old = make(family, "cuda").fit(X[:50], LABELS[:50])
    model = pickle.loads(pickle.dumps(old))
    with emulator.metering(monkeypatch):
        expected = make(family, "cuda").fit(X, LABELS)
    for limit in (100, emulator.peak // 2, emulator.peak - 1):
        with emulator.metering(monkeypatch, limit):
            with pytest.raises(MemoryError, match=r'GPU 0 is out of memory.* [\d,]+ bytes\. .*device="cpu"') as caught:
                model.fit(X, LABELS)
            assert not emulator.held
        assert re.search(SIZES, str(caught.value)).groups() == (f"{limit:,}",) * 2
        assert_same_model(model, old)
    with emulator.metering(monkeypatch, limit + 1):
        assert_same_model(model.fit(X, LABELS), expected)


@pytest.mark.emulated
def test_a_prediction_too_large_for_the_gpu(emulator, monkeypatch):
    model = make("boosting", "cuda").fit(X, LABELS)
    with emulator.metering(monkeypatch, X.nbytes):
        for predict in (model.predict, lambda X: list(model.staged_predict(X))):
            with pytest.raises(MemoryError, match=SIZES) as caught:
                predict(X)
            assert not emulator.held
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.emulated
@each_family
def test_ctrl_c_frees_the_gpu(family, emulator, monkeypatch, no_collector):
    each = CudaBackend.each

    def interrupt_growth(backend, formula, *arguments, **keywords):
        if formula.__name__ == "write_root":
            raise KeyboardInterrupt
        each(backend, formula, *arguments, **keywords)

    monkeypatch.setattr(CudaBackend, "each", interrupt_growth)
    with emulator.metering(monkeypatch):
        with pytest.raises(KeyboardInterrupt) as caught:
            make(family, "cuda").fit(X, LABELS)
        assert "in interrupt_growth" in caught.value.__notes__[0]
        assert not emulator.held


@each_family
def test_a_fit_too_large_for_the_host(family, monkeypatch):
    model = make(family).fit(X, LABELS)
    old = pickle.loads(pickle.dumps(model))
    with monkeypatch.context() as patch:
        patch.setattr(CpuBackend, "sort_rows", Mock(side_effect=lambda _: np.empty(2**60, np.uint8)))
        with pytest.raises(MemoryError, match=r"The host is out of memory.* 1\.00 EiB .*Use fewer rows"):
            model.fit(X[:50], LABELS[:50])
    assert_same_model(model, old)
    assert_same_model(model.fit(X, LABELS), old)

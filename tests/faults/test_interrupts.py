"""Ctrl-C. How soon it takes effect is measured by bench/interrupts.py."""

import os
import signal
import threading
import time
import weakref
from itertools import count

import numpy as np
import pytest
from numba.core import event
from sklearn.exceptions import NotFittedError

from gputrees import RandomForestRegressor
from gputrees_backends.cpu import threads
from gputrees_backends.cpu.backend import CpuBackend
from gputrees_backends.cpu.bind import bind
from gputrees_backends.formulas import Ints, fetch_add
from tests.faults.support import LABELS, SIGNAL, X, each_family, halve, make
from tests.support import assert_same_model

HANG_SECONDS = 60
STARTED, RELEASED = 0, 1


def wait_until(condition):
    deadline = time.monotonic() + HANG_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def press_ctrl_c_when(condition):
    def press():
        wait_until(condition)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press, daemon=True).start()


@pytest.fixture(autouse=True)
def usual_handler():
    """A process that was started in the background ignores SIGINT."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def linger(index: int, state: Ints, payload: Ints) -> None:
    fetch_add(state, STARTED, 1)
    for _ in range(1 << 32):  # a guard against hanging
        released = fetch_add(state, RELEASED, 0)
        if released != 0:
            break
    payload[index] = 1


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_a_long_kernel_is_left_in_mid_task_and_keeps_its_arrays(n_jobs):
    backend, state, payload = CpuBackend(n_jobs), np.zeros(2, np.int64), np.zeros(100, np.int64)
    press_ctrl_c_when(lambda: state[STARTED] == n_jobs)
    with pytest.raises(KeyboardInterrupt):
        backend.each(linger, 100, state, payload, cost=10**9)
    assert not payload.any()
    payload = weakref.ref(payload)

    values = np.ones(100)
    backend.each(halve, 100, values, cost=10**9)
    assert (values == 0.5).all()
    assert payload() is not None
    state[RELEASED] = 1
    wait_until(lambda: payload() is None)
    assert state[STARTED] == n_jobs


def test_a_compile_that_is_interrupted_is_finished_and_used(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUTREES_CACHE_DIR", str(tmp_path))
    kernel, values, reached, left = bind(halve, {}), np.ones(1), threading.Event(), threading.Event()

    class Pause(event.RecordingListener):
        def on_start(self, _):
            reached.set()
            assert left.wait(HANG_SECONDS)

    press_ctrl_c_when(reached.is_set)
    with event.install_listener("numba:run_pass", Pause()), pytest.raises(KeyboardInterrupt):
        kernel(0, values)
    left.set()
    kernel(0, values)
    assert (values[0], kernel.stats.cache_misses.total()) == (0.5, 1)


@each_family
def test_ctrl_c_at_any_launch_leaves_the_old_model_or_none(monkeypatch, family):
    fitted, unfitted, run = make(family).fit(X, LABELS), make(family), threads.run
    before, expected = dict(vars(fitted)), fitted.predict(X)

    def is_interrupted(model, at):
        launches = count()

        def launch(*arguments, **keywords):
            run(*arguments, **keywords)
            if next(launches) == at:
                signal.raise_signal(signal.SIGINT)

        with monkeypatch.context() as patch:
            patch.setattr(threads, "run", launch)
            try:
                model.fit(X[:40, :3], 1 - LABELS[:40])
            except KeyboardInterrupt:
                return True
        return False

    at = 0
    while is_interrupted(unfitted, at):
        assert is_interrupted(fitted, at)
        assert vars(fitted).keys() == before.keys()
        assert all(vars(fitted)[name] is value for name, value in before.items())
        np.testing.assert_array_equal(fitted.predict(X), expected)
        with pytest.raises(NotFittedError):
            unfitted.predict(X)
        at += 1
    assert at > 5
    assert_same_model(unfitted, fitted.fit(X[:40, :3], 1 - LABELS[:40]))


@each_family
def test_kernels_that_run_aside_give_the_same_model(monkeypatch, family):
    expected = make(family).fit(X, LABELS)
    monkeypatch.setattr(threads, "LONG_WORK", 0)
    assert_same_model(make(family).fit(X, LABELS), expected)


def test_only_long_kernels_pay_for_a_thread(monkeypatch):
    def give_up(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(threads, "interruptibly", give_up)
    RandomForestRegressor(2, device="cpu").fit(X, SIGNAL).predict(X)
    with pytest.raises(KeyboardInterrupt):
        RandomForestRegressor(2, device="cpu", max_samples=10**8).fit(X, SIGNAL)

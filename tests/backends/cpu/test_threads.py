import os
import threading
from concurrent.futures import ThreadPoolExecutor
from queue import Empty, SimpleQueue

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from gputrees import GradientBoostingClassifier, GradientBoostingRegressor
from gputrees_backends.cpu import threads
from tests.support import assert_same_model, classes_of, messy_table, run_python


@pytest.mark.parametrize("n_jobs", [2, 7])
@pytest.mark.parametrize("shape", [{}, {"max_depth": None, "max_leaf_nodes": 40, "subsample": 0.6, "max_features": 4}])
def test_the_model_does_not_depend_on_the_thread_count(monkeypatch, n_jobs, shape):
    monkeypatch.setattr(threads, "WORK_PER_THREAD", 1)
    X, signal = messy_table(60_000, levels=400)
    weights = np.random.default_rng(0).random(len(X))
    parameters = {"n_estimators": 5, "categorical_features": [3, 4], "random_state": 0, "device": "cpu"} | shape
    one, many = (
        GradientBoostingClassifier(n_jobs=count, **parameters).fit(X, classes_of(signal, 3), weights)
        for count in (1, n_jobs)
    )
    assert_same_model(one, many)
    assert one.predict_proba(X).tobytes() == many.predict_proba(X).tobytes()


def test_many_threads_may_fit_and_predict_at_once():
    X, y = messy_table(20_000)

    def work(_):
        return GradientBoostingRegressor(n_estimators=5, device="cpu").fit(X, y).predict(X).tobytes()

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(work, range(8))) == {work(0)}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_forked_child_still_has_helper_threads():
    code = """
import os, threading
from gputrees import GradientBoostingRegressor
from tests.support import messy_table
X, y = messy_table(50_000)
fit = lambda: GradientBoostingRegressor(n_estimators=3, n_jobs=2, device="cpu").fit(X, y).predict(X).tobytes()
before = fit()
if os.fork() == 0:
    print(fit() == before, threading.active_count() > 1, flush=True)
    os._exit(0)
os.wait()
"""
    assert run_python(code).split() == ["True", "True"]


def test_n_jobs_follows_joblib_and_threadpoolctl():
    with threadpool_limits(1):
        assert (threads.thread_count(None), threads.thread_count(3)) == (1, 3)
    assert threads.thread_count(-1) == joblib.cpu_count()
    assert threads.thread_count(-10_000) == 1


def test_idle_helpers_end_and_are_replaced(monkeypatch):
    monkeypatch.setattr(threads, "IDLE_SECONDS", 0.05)
    team = threads.Team()
    for _ in range(2):
        before = set(threading.enumerate())
        team.wake(3)
        helpers = set(threading.enumerate()) - before
        assert helpers
        for helper in helpers:
            helper.join(10)
            assert not helper.is_alive()
        assert (team.size, team.sleepers) == (0, [])


def test_a_helper_woken_as_its_wait_ends_stays(monkeypatch):
    team, served, finished = threads.Team(), [], threading.Event()

    class LateBell(SimpleQueue):
        def get(self, timeout=None):
            if timeout is None:
                return super().get()
            if len(served) == 1:
                team.wake(1)
            else:
                finished.set()
            raise Empty

    monkeypatch.setattr(threads, "SimpleQueue", LateBell)
    monkeypatch.setattr(threads, "_assist", lambda: lambda *_: served.append(threading.current_thread()))
    team.wake(1)
    assert finished.wait(10)
    served[0].join(10)
    assert served == [served[0]] * 2
    assert (team.size, team.sleepers) == (0, [])

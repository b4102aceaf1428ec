import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib.externals.loky import get_reusable_executor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from tests.faults.support import FAMILIES, LABELS, X, each_family, make
from tests.support import run_python

FORKS = """
import os, signal, threading, time, numpy as np
from numba.core import event
from gputrees_backends.cpu import threads
from gputrees_backends.cpu.bind import bind
from tests.faults.support import FAMILIES, LABELS, X, halve, make

def results():
    return [make(family, n_jobs=2).fit(X, LABELS).predict(X).tobytes() for family in FAMILIES]

def halved(dtype):
    values = np.ones(1, dtype)
    bind(halve, dict())(0, values)
    return values[0]

def in_child(check):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(0 if check() else 1)
    print(os.waitpid(child, 0)[1], flush=True)

threads.WORK_PER_THREAD = 1
expected = results()
in_child(lambda: results() == expected)

done = threading.Event()
def keep_fitting():
    while not done.is_set():
        results()
(fitter := threading.Thread(target=keep_fitting)).start()
for _ in range(3):
    in_child(lambda: results() == expected)
done.set()
fitter.join()

os.environ["GPUTREES_CACHE_DIR"] = {folder!r}
compiling = threading.Event()
class Watcher(event.RecordingListener):
    def on_start(self, _):
        compiling.set()
        time.sleep(0.2)
event.register("numba:compile", Watcher())
threading.Thread(target=halved, args=(np.float64,)).start()
compiling.wait()
in_child(lambda: halved(np.float32) == 0.5)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_child_forked_after_or_during_a_fit_or_a_compile_works(tmp_path):
    assert run_python(FORKS.format(folder=str(tmp_path))).split() == ["0"] * 5


@each_family
def test_eight_threads_may_make_a_models_first_prediction(family, device):
    fitted, gate = make(family, "cpu").fit(X, LABELS), threading.Barrier(8)
    model = pickle.loads(pickle.dumps(fitted)).set_params(device=device)

    def predict(first):
        gate.wait()
        return model.predict(X[first:]).tobytes()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(predict, range(8))) == [fitted.predict(X[first:]).tobytes() for first in range(8)]


def test_a_parallel_search_gives_the_same_scores():
    grid = {"model": list(map(make, FAMILIES))}
    serial, parallel = (
        GridSearchCV(Pipeline([("model", make("tree"))]), grid, cv=2, n_jobs=n_jobs, error_score="raise").fit(X, LABELS)
        for n_jobs in (1, 2)
    )
    get_reusable_executor(reuse=True).shutdown()
    np.testing.assert_array_equal(parallel.cv_results_["mean_test_score"], serial.cv_results_["mean_test_score"])

"""On a real cluster of three processes, on loopback. Each can also run the emulator."""

import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_worker
from sklearn.linear_model import Ridge

import gputrees as gt
from gputrees.distributed.links import Links, LostWorkerError
from tests.large.cases import CASES, FRAME, LABELS, MATRIX, ON_GPUS, SIGNAL, assert_as_in_memory, made, parts_of
from tests.support import ROOT, assert_same_model


@pytest.fixture(scope="module")
def client():
    where = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    paths = {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "backends")])}
    with LocalCluster(n_workers=3, threads_per_worker=1, env=paths, **where) as cluster, Client(cluster) as own:
        yield own


def spread(client, table, workers):
    """Deal the parts to that many workers in turn."""
    team = sorted(client.nthreads())[:workers]
    parts = [client.scatter([part], [team[at % workers]], hash=False)[0] for at, part in enumerate(parts_of(table))]
    if isinstance(table, np.ndarray):
        return da.concatenate(
            [da.from_delayed(own, part.shape, part.dtype) for own, part in zip(parts, parts_of(table), strict=True)]
        )
    return dd.from_delayed(parts, meta=table[:0])


@pytest.mark.parametrize(
    ("name", "workers"), [*((name, 3) for name in CASES), *((name, count) for name in ON_GPUS for count in (1, 2))]
)
def test_any_number_of_workers_gives_the_model_of_one_machine(client, name, workers):
    _, y, others = CASES[name]
    others = {role: spread(client, values, workers) for role, values in others.items()}
    assert_as_in_memory(name, made(name).fit(spread(client, FRAME, workers), spread(client, y, workers), **others))


def emulate():
    from tests.emulator.gpu import EmulatedGpu, install

    install(EmulatedGpu(), pytest.MonkeyPatch())


@pytest.mark.emulated
@pytest.mark.parametrize("name", ON_GPUS)
def test_workers_with_gpus(client, emulator, name):
    client.run(emulate)
    model = made(name, device="cuda").fit(spread(client, FRAME, 3), CASES[name][1], **CASES[name][2])
    assert model.device_ == "cuda:0"
    assert_as_in_memory(name, model)


def test_arrays_validation_rows_and_lazy_predictions(client):
    X, new = da.from_array(MATRIX, (250, 4)), spread(client, MATRIX[::-1].copy(), 2)
    model = made("classes", random_state=None).fit(X, LABELS, X_val=new, y_val=LABELS[::-1])
    expected = made("classes", random_state=model._seed_).fit(MATRIX, LABELS, X_val=MATRIX[::-1], y_val=LABELS[::-1])
    assert model.random_state is None
    np.testing.assert_array_equal(model.validation_score_, expected.validation_score_)
    np.testing.assert_array_equal(model.predict_proba(X).compute(), expected.predict_proba(MATRIX))
    assert model.score(X, da.from_array(LABELS)) == expected.score(MATRIX, LABELS)
    later = model.fit(FRAME, LABELS).predict(dd.from_pandas(FRAME, npartitions=3))
    now = model.predict(FRAME)
    model.fit(MATRIX, SIGNAL > 0)
    np.testing.assert_array_equal(later.compute(), now)


def test_rows_keep_their_targets_through_a_shuffle(client):
    left = pd.DataFrame({"key": np.arange(4000) % 50, "x": np.random.default_rng(0).normal(size=4000)})
    right = pd.DataFrame({"key": np.arange(50), "shift": np.arange(50) % 3})
    joined = dd.from_pandas(left.assign(y=left["x"] > 0), 6).merge(dd.from_pandas(right, 5), broadcast=False)
    model = gt.DecisionTreeClassifier().fit(joined.drop(columns="y"), joined["y"])
    assert model.get_n_leaves() == 2
    assert model.score(joined.drop(columns="y"), joined["y"]) == 1


def test_the_bytes_of_a_round_are_as_the_manual_says(client):
    def sent(rounds):
        before = len(client.get_events("gputrees"))
        gt.GradientBoostingRegressor(n_estimators=rounds, max_depth=3, min_samples_leaf=1).fit(X, rows.sum(axis=1))
        while len(events := client.get_events("gputrees")[before:]) < 3:
            time.sleep(0.02)
        return sum(event["bytes_sent"] for _, event in events)

    rows = np.random.default_rng(0).normal(size=(900, 10))
    X = spread(client, rows, 3)
    assert sent(2) - sent(1) == pytest.approx(2 * (3 - 1) * 2 ** (3 - 1) * 16 * 10 * 256, rel=0.02)


def test_what_is_not_covered_is_refused_by_name(client):
    X = spread(client, MATRIX, 2)
    with pytest.raises(ValueError, match="Ranking is not supported on Dask"):
        gt.GradientBoostingRanker().fit(X, 1 * (SIGNAL > 0), qid=np.arange(900) // 10)
    with pytest.raises(ValueError, match="vector_leaves=False"):
        made("auto").fit(X, np.c_[SIGNAL, SIGNAL])
    with pytest.raises(TypeError, match="need X in memory"):
        gt.BaggingRegressor(Ridge()).fit(X, SIGNAL)
    with pytest.raises(ValueError, match="one value for each of X's 900 rows"):
        made("auto").fit(X, SIGNAL[1:])


def test_an_error_on_one_worker_is_the_error_of_the_fit(client):
    unlucky = sorted(client.nthreads())[2]

    def loss(y, raw):
        if get_worker().address == unlucky:
            raise ZeroDivisionError("only here")
        return raw - y, 1.0

    with pytest.raises(ZeroDivisionError, match="only here"):
        gt.GradientBoostingRegressor(loss=loss, n_estimators=2).fit(spread(client, MATRIX, 3), SIGNAL)


def test_a_killed_worker_ends_the_fit_and_a_checkpoint_resumes_it(client, tmp_path):
    victim, armed = sorted(client.nthreads())[1], tmp_path / "armed"

    def loss(y, raw):
        if armed.exists() and get_worker().address == victim:
            os._exit(1)
        return raw - y, 1.0

    model = gt.GradientBoostingRegressor(loss=loss, n_estimators=3, subsample=0.8, random_state=0, warm_start=True)
    model.fit(spread(client, MATRIX, 3), SIGNAL).save(tmp_path / "checkpoint")
    armed.touch()
    with pytest.raises(LostWorkerError, match="left the"):
        model.set_params(n_estimators=6).fit(spread(client, MATRIX, 3), SIGNAL)
    assert model.n_estimators_ == 3
    armed.unlink()
    resumed = gt.load(tmp_path / "checkpoint").set_params(loss=loss, n_estimators=6)
    resumed.fit(spread(client, MATRIX, 2), SIGNAL)
    assert_same_model(resumed, model.set_params(warm_start=False).fit(MATRIX, SIGNAL))


def test_links_join_in_order_and_admit_only_those_with_the_secret():
    links = [Links("127.0.0.1", rank, 7, b"secret") for rank in range(7)]

    def join(own):
        own.connect([other.address for other in links])
        return own.combine([own.rank], list.__add__)

    with socket.create_connection(links[0].address) as stranger, ThreadPoolExecutor(7) as pool:
        stranger.sendall(b"guess!" + (1).to_bytes(8, "big"))
        assert list(pool.map(join, links)) == [list(range(7))] * 7
    for own in links:
        own.close()

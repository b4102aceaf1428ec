import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import Ridge

import gputrees as gt
from gputrees.data import batches, binning, streams, tables
from gputrees.estimators import footprint
from gputrees_backends.cpu.backend import CpuBackend
from tests.large.cases import (
    CASES,
    FRAME,
    LABELS,
    MATRIX,
    ON_GPUS,
    SIGNAL,
    WEIGHTS,
    assert_as_in_memory,
    made,
    parts_of,
)
from tests.support import assert_same_model


@pytest.mark.parametrize("name", CASES)
def test_batches_give_the_model_of_the_whole_table(name):
    _, y, others = CASES[name]
    assert_as_in_memory(name, made(name).fit(gt.Batches(parts_of(FRAME)), y, **others))


@pytest.mark.parametrize("name", ON_GPUS[:2])
def test_the_lean_layout_gives_the_same_model(name, device, monkeypatch):
    monkeypatch.setattr(footprint, "MOST_STREAMED_TWICE", 0)
    with monkeypatch.context() as patch:
        patch.delattr(CpuBackend, "group_rows")
        model = made(name, device=device).fit(gt.Batches(parts_of(FRAME)), CASES[name][1], **CASES[name][2])
    assert_as_in_memory(name, model)


def test_the_lean_layout_of_several_groups(device, monkeypatch):
    X = np.random.default_rng(0).normal(size=(300, 67))
    expected = made("quantiles", max_bins=300).fit(X, X[:, -1] + X[:, 30])
    monkeypatch.setattr(footprint, "ROOMY", 0)
    assert_same_model(made("quantiles", max_bins=300, device=device).fit(X, X[:, -1] + X[:, 30]), expected)


def test_bins_come_from_the_same_sample_in_any_number_of_passes(monkeypatch):
    monkeypatch.setattr(binning, "SAMPLE_ROWS", 100)
    monkeypatch.setattr(streams, "MOST_SAMPLE_CELLS", 700)
    monkeypatch.setattr(CpuBackend, "block_cells", 200)
    X = np.c_[MATRIX, np.arange(900) % 200 == 7]
    assert_same_model(made("classes").fit(gt.Batches(parts_of(X)), LABELS), made("classes").fit(X, LABELS))


def test_parquet_files_with_their_targets_and_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_CELLS", 1000)
    frame = FRAME.assign(label=LABELS, weight=WEIGHTS, year=np.arange(900) // 400).set_index(FRAME.index * 1.5)
    frame.to_parquet(tmp_path, partition_cols=["year"])
    X, source = pd.read_parquet(tmp_path).drop(columns=["label", "weight"]), gt.Batches.from_parquet(tmp_path)
    model = made("classes").fit(source, "label", "weight", X_val=source, y_val="label", sample_weight_val="weight")
    expected = made("classes").fit(X, LABELS, WEIGHTS, X_val=X, y_val=LABELS, sample_weight_val=WEIGHTS)
    assert model.schema_ == expected.schema_
    np.testing.assert_array_equal(model.validation_score_, expected.validation_score_)
    np.testing.assert_array_equal(model.predict_proba(source), expected.predict_proba(X))
    assert model.score(source, "label") == expected.score(X, LABELS)


def test_a_function_may_give_batches_with_columns_in_any_order():
    def read():
        yield pl.from_pandas(FRAME[:300])
        yield pl.from_pandas(FRAME[300:]).select(FRAME.columns[::-1].tolist())

    model = made("median", scoring="r2").fit(gt.Batches(read), SIGNAL)
    assert_same_model(model, made("median", scoring="r2").fit(FRAME, SIGNAL))


@pytest.mark.parametrize("mode", ["r", "c"])
def test_a_mapped_file(tmp_path, monkeypatch, mode):
    monkeypatch.setattr(tables, "MAPPED_CELLS", 500)
    np.save(tmp_path / "X.npy", MATRIX)
    X, expected = np.load(tmp_path / "X.npy", mmap_mode=mode), MATRIX.copy()
    if mode == "c":
        X[:, 0] = expected[:, 0] = SIGNAL
    model = made("median").fit(X[50:], SIGNAL[50:], WEIGHTS[50:])
    assert_same_model(model, made("median").fit(expected[50:], SIGNAL[50:], WEIGHTS[50:]))
    np.testing.assert_array_equal(model.predict(X), model.predict(expected))


def test_what_cannot_be_streamed_is_refused_by_name():
    source, shrinking = gt.Batches(parts_of(MATRIX)), iter(range(900, 0, -1))
    with pytest.raises(TypeError, match="read several times"):
        gt.Batches(iter([MATRIX]))
    with pytest.raises(ValueError, match="changed between readings"):
        made("tree").fit(gt.Batches(lambda: [MATRIX[: next(shrinking)]]), SIGNAL[:899])
    with pytest.raises(ValueError, match="'a' of X holds categories and numbers in different batches"):
        made("tree").fit(gt.Batches([pd.DataFrame({"a": [1]}), pd.DataFrame({"a": ["x"]})]), [0, 1])
    with pytest.raises(ValueError, match="no column 'price'"):
        made("tree").fit(source, "price")
    with pytest.raises(TypeError, match="need X in memory"):
        gt.BaggingRegressor(Ridge()).fit(source, SIGNAL)
    with pytest.raises(TypeError, match="staged_predict is not supported on Batches"):
        made("median").fit(source, SIGNAL).staged_predict(source)


@pytest.mark.parametrize("name", ["classes", "forest", "adaboost"])
def test_a_fit_shrinks_to_the_memory_or_is_refused_with_the_sizes(name, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("GPUTREES_MEMORY_GB", "0.00013")
        model = made(name).fit(FRAME, LABELS)
        patch.setenv("GPUTREES_MEMORY_GB", "0.00005")
        with pytest.raises(MemoryError, match=r"needs at least .* GB for bins.* cpu has 5e-05 GB. Use fewer"):
            model.fit(FRAME, LABELS)
    assert_as_in_memory(name, model)


def test_an_origin_comes_from_every_batch():
    seconds = pd.DataFrame({"when": pd.date_range("2024", periods=300, freq="s", unit="ns")})
    parts, y = [seconds, seconds + pd.Timedelta(7)], np.arange(600) // 300
    assert_same_model(made("tree").fit(gt.Batches(parts), y), made("tree").fit(pd.concat(parts), y))


def test_shap_values_come_a_batch_at_a_time():
    model = made("huber").fit(FRAME, SIGNAL)
    np.testing.assert_array_equal(model.shap_values(gt.Batches(parts_of(FRAME))), model.shap_values(FRAME))


def test_doubtful_files_are_named(tmp_path):
    for number in (2, 10):
        pd.DataFrame({"a": [number], "y": 1.0}).to_parquet(tmp_path / f"part.{number}.parquet")
    source = gt.Batches.from_parquet(tmp_path)
    with pytest.raises(ValueError, match="10 before 2"):
        made("tree").fit(source, [1, 2])
    with pytest.warns(UserWarning, match="10 before 2"):
        made("tree").fit(source, "y").predict(source)
    pd.DataFrame({"a": [3], "b": 4, "y": 1.0}).to_parquet(tmp_path / "part.3.parquet")
    with pytest.raises(ValueError, match=r"columns that the first file lacks: \['b'\]"):
        made("tree").fit(gt.Batches.from_parquet(tmp_path), "y")
    with pytest.raises(ValueError, match="first batch has 7 columns, but another has 8"):
        made("tree").fit(gt.Batches([FRAME[:9].drop(columns="x0"), FRAME[9:]]), SIGNAL)

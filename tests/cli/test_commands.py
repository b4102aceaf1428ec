import datetime
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import gputrees
from gputrees.cli import sources
from gputrees_backends import devices
from gputrees_backends.cuda import runtime
from tests.cli.files import CLEAN, HEADER, QUICK, ROWS, save, spelled
from tests.support import ROOT

FRAME = pd.DataFrame(ROWS, columns=HEADER).astype({"joined": "M8[us]"})
FIT = f"fit data.csv --target y -o m.gtm {QUICK}"


def boosted(X, y):
    model = gputrees.GradientBoostingRegressor(n_estimators=4, min_samples_leaf=1).fit(X, y)
    model.save("m.gtm")
    return model


def written():
    return pd.read_csv("out.csv", keep_default_na=False)


@pytest.mark.parametrize("family", ["boosting", "forest", "extra-trees", "adaboost", "tree", "c45", "id3"])
def test_each_model_predicts_what_it_does_in_python(command, family):
    save(CLEAN)
    few = "" if family in ("tree", "c45", "id3") else "--set n_estimators=4"
    only_labels = "--drop income --drop joined --drop age --categorical member" if family == "id3" else ""
    fit = command(f"fit data.csv --target y --model {family} -o m.gtm {few} {only_labels}")
    assert re.search(r"(?s)classification of 'y' into 2 .*12 random rows.*accuracy.*Top features.*zip", fit.out), fit
    assert command("predict m.gtm data.csv -o out.csv --proba").status == 0
    model, X = gputrees.load("m.gtm"), FRAME.astype({"member": str}) if only_labels else FRAME
    assert list(written()) == ["prediction", "probability_no", "probability_yes"]
    assert written()["prediction"].tolist() == model.predict(X).tolist()
    assert np.array_equal(written().iloc[:, 1:], model.predict_proba(X))
    assert f"accuracy  {model.score(X, FRAME['y']):.4f}" in command("evaluate m.gtm data.csv --target y").out


def test_the_score_is_held_out_and_the_saved_model_has_every_row(command):
    noise = np.random.default_rng(0).normal(size=(300, 2))
    save(spelled(noise.tolist(), ["x", "y"]))
    fit = command("fit data.csv --target y --model tree -o m.gtm")
    assert "Task: regression" in fit.out
    assert float(re.search(r"R2 +(\S+)", fit.out)[1]) < 0
    assert "R2        1.0000" in command("evaluate m.gtm data.csv").out


def test_parquet_gives_the_model_of_csv(command):
    save(CLEAN)
    FRAME.set_axis(FRAME.index[::-1].to_list()).to_parquet("data.parquet.gzip", compression="gzip")
    command(FIT)
    assert command(f"fit data.parquet.gzip --target y -o p.gtm {QUICK}").status == 0
    assert Path("p.gtm").read_bytes() == Path("m.gtm").read_bytes()
    command("predict m.gtm data.parquet.gzip -o out.parquet --proba")
    assert np.array_equal(pd.read_parquet("out.parquet").iloc[:, 1:], gputrees.load("m.gtm").predict_proba(FRAME))


def test_describe_prints_the_models_description(command):
    model = boosted(FRAME.drop(columns="y"), np.arange(len(FRAME)))
    assert command("describe m.gtm").out == f"{model.describe()}\n"


def test_the_task_and_parameters_can_be_set(command):
    save("x,y\n" + "1,0\n2,1\n3,NA\n4,\n" * 5)
    assert "Left out 10 rows" in command(FIT).err
    assert gputrees.load("m.gtm").classes_.tolist() == [0, 1]
    command(f"{FIT} --task regression --set loss=huber --set max_depth=None --set early_stopping=false")
    model = gputrees.load("m.gtm")
    assert (model.loss, model.max_depth, model.early_stopping, model.n_estimators) == ("huber", None, False, 4)


def test_predict_keeps_order_and_count_across_batches(command, monkeypatch):
    monkeypatch.setattr(sources, "BATCH_ROWS", (7, 7))
    rows = [*ROWS, [None] * len(HEADER), *ROWS[:5]]
    model = boosted(FRAME.drop(columns="y"), np.arange(len(FRAME)))
    save(spelled([row[::-1] for row in rows], [name.upper() for name in HEADER[::-1]]))
    assert "66 predictions" in command("predict m.gtm data.csv -o out.csv").out
    assert np.array_equal(written()["prediction"], model.predict(pd.DataFrame(rows, columns=HEADER)))


def test_codes_stay_categories_where_all_look_like_numbers(command):
    model = boosted(pd.DataFrame({"x": ["007", "7", "NA", "12", None]}), [1.0, 2, 3, 4, 5])
    result = command("predict m.gtm -o out.csv", save("x\n7\n\n12\nNA\n13\n"))
    assert np.array_equal(written()["prediction"], model.predict({"x": ["7", None, "12", "NA", None]}))
    assert "such as '13', in 1 cell" in result.err


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical([10, 20, None, 30]),
        pd.Categorical([True, False, True, None]),
        pd.Categorical(pd.to_datetime(["2024-01-01", "2024-01-02", None, "2024-01-03"])),
        [1, "a", 2.5, None],
        [" a", "a", "b ", None],
        2**60 + np.arange(4),
        -(2**60) + np.arange(4),
        pd.to_timedelta(["1s", "2 days", None, "3h"]),
        [datetime.time(hour, 30) for hour in range(4)],
        pd.date_range("2024-01-01", periods=4, freq="h", tz="Asia/Tokyo"),
    ],
    ids=lambda column: str(column[0]),
)
@pytest.mark.parametrize("name", ["x", 5])
def test_a_model_from_a_frame_reads_the_frames_csv(command, column, name):
    frame = pd.DataFrame({name: column, "empty": None})
    model = boosted(frame, [1.0, 2, 4, 8])
    frame.to_csv("data.csv")
    assert command("predict m.gtm data.csv -o out.csv").status == 0
    assert np.array_equal(written()["prediction"], model.predict(frame))


@pytest.mark.parametrize("container", [pd.DataFrame, np.asarray])
@pytest.mark.parametrize("blends", [True, False])
def test_an_ensemble_of_models_reads_columns_as_its_members_do(command, blends, container):
    member = gputrees.GradientBoostingRegressor(n_estimators=4, min_samples_leaf=1)
    blend = gputrees.BlendingRegressor([("a", member), ("b", "drop")], method="uniform")
    model = blend if blends else gputrees.BaggingRegressor(member, n_estimators=3, max_features=0.6, random_state=0)
    X = container(FRAME)
    model.fit(X, np.arange(len(X))).save("m.gtm")
    assert command("predict m.gtm -o out.csv", save(CLEAN)).status == 0
    assert np.array_equal(written()["prediction"], model.predict(X))


def test_a_model_from_an_array_takes_columns_in_order(command):
    X = np.random.default_rng(0).normal(size=(20, 2))
    expected = boosted(X, X[:, 0]).predict(X)
    np.savetxt("data.csv", X, delimiter=",")
    assert "--no-header" in command("predict m.gtm data.csv -o out.csv").refusal()
    command("predict m.gtm data.csv -o out.csv --no-header")
    assert np.array_equal(written()["prediction"], expected)
    save(spelled([[at, *row] for at, row in enumerate(X.tolist())], ["id", "a", "b"]))
    assert "--drop" in command("predict m.gtm data.csv -o named.csv").refusal()
    command("predict m.gtm data.csv -o named.csv --drop id")
    assert Path("named.csv").read_text() == Path("out.csv").read_text()


def test_a_class_that_the_model_lacks_counts_against_it(command):
    save("x,y\n1,a\n2,b\n")
    command("fit data.csv --target y --model tree -o m.gtm")
    assert "3 rows, against 'y':\n  accuracy  0.6667" in command("evaluate m.gtm", save("x,y\n1,a\n2,b\n2,c\n1,\n")).out


def test_labels_stay_text_in_a_spreadsheet_and_the_terminal(command):
    labels, name = ["=1+1", "@x", "-a", "-1", "+", "<=50K", 'a,"b"'], "[red]'\"; --\x1b[2J"
    save(spelled(list(enumerate(labels)), [name, "y"]))
    fit = command("fit data.csv --target y --model tree -o m.gtm")
    assert "[red]'\"; --\\x1b[2J" in fit.out
    command("predict m.gtm data.csv -o out.csv")
    assert written()["prediction"].tolist() == ["'=1+1", "'@x", "'-a", *labels[3:]]
    command("predict m.gtm data.csv -o out.parquet")
    assert pd.read_parquet("out.parquet")["prediction"].tolist() == labels


def test_a_failed_predict_leaves_every_file_as_it_was(command, monkeypatch):
    monkeypatch.setattr(sources, "BATCH_ROWS", (7, 7))
    save(CLEAN)
    command(FIT)
    save(spelled([*ROWS, ["7", "old", *ROWS[0][2:]]]))
    Path("link.csv").symlink_to(save("kept", "out.csv") and "data.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "'old' in row 61 of column 'age'" in command("predict m.gtm data.csv -o out.csv").refusal()
    for output in ("data.csv", "link.csv", "m.gtm"):
        assert "also an input" in command("predict m.gtm data.csv -o", output).refusal()
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("fit data.csv -o m.gtm", "--target"),
        (f"{FIT} --model svm", "extra-trees"),
        (f"{FIT} --set depth", "name=value"),
        (f"{FIT} --set max_dept=3", "Did you mean max_depth?"),
        (f"{FIT} --set max_depth=deep", "max_depth must be"),
        (f"{FIT} --task regression", "'no' in row 1 of column 'y'"),
        (f"{FIT} --model c45 --task regression", "only classifies"),
        (f"{FIT} --drop nothing", "lacks 'nothing'"),
        (f"{FIT} -o data.csv", "also an input"),
        (f"{FIT} -o nowhere/m.gtm", "cannot be written"),
        ("fit absent.csv --target y -o m.gtm", "absent.csv: No such file"),
        ("predict data.csv data.csv -o out.csv", "not a gputrees model"),
    ],
)
def test_a_mistake_gets_one_line(command, words, cause):
    save(CLEAN)
    assert cause in command(words).refusal()


def test_a_missing_extra_is_named(command, monkeypatch):
    monkeypatch.delitem(sys.modules, "gputrees.cli.commands", raising=False)
    monkeypatch.setitem(sys.modules, "typer", None)
    assert "gputrees[cli]" in command("devices").refusal()


def test_devices_says_what_to_install_or_what_it_found(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert re.fullmatch(r"cpu: \d+ threads?\ncuda:0: not usable.*cupy.*pip install.*\n", command("devices").out)
    gpu = SimpleNamespace(architecture=86, multiprocessors=28, memory=12 * 2**30)
    monkeypatch.setattr(runtime, "open_gpu", lambda index: gpu)
    monkeypatch.setattr(devices, "checked_backend", lambda gpu: SimpleNamespace(gpu=gpu))
    assert "cuda:0: compute capability 8.6, 28 multiprocessors, 12.0 GiB" in command("devices").out


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_ctrl_c_gets_one_line_and_leaves_no_file(tmp_path):
    os.mkfifo(tmp_path / "data.csv")
    environment = os.environ | {"PYTHONPATH": f"{ROOT}:{ROOT / 'backends'}", "TMPDIR": str(tmp_path)}
    words = [sys.executable, "-m", "gputrees", *FIT.split()]
    with (
        subprocess.Popen(words, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True) as process,
        (tmp_path / "data.csv").open("w"),  # returns once the command is reading
    ):
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=120)[1], process.returncode) == ("Interrupted.\n", 130)
    assert [path.name for path in tmp_path.iterdir()] == ["data.csv"]


def test_help_imports_nothing_slow():
    code = "import sys, gputrees.cli.main as cli; cli.main(['fit', '--help']); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True).returncode == 0


def test_a_large_parquet_file_is_streamed_to_the_same_model(command, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"size": rng.normal(size=5000), "shop": rng.integers(0, 9, 5000)})
    frame.assign(y=(frame["size"] > frame["shop"] % 2).where(rng.random(5000) < 0.9).astype(float)).to_parquet("d.pq")
    words = "fit d.pq --target y --categorical shop --set n_estimators=3 -o"
    held = command(words, "m.gtm"), Path("m.gtm").read_bytes()
    monkeypatch.setattr("gputrees.cli.training.MOST_HELD_CELLS", 0)
    monkeypatch.setattr("gputrees.cli.sources.BATCH_CELLS", 1)
    assert held[0].status == 0
    assert (command(words, "m.gtm"), Path("m.gtm").read_bytes()) == held


def test_the_model_remembers_its_target_and_what_meant_missing(command):
    Path("d.csv").write_text("age,y\n" + "1,young\n80,old\n-999,old\n" * 9 + "70,old\n" * 9)
    Path("new.csv").write_text("id,age,y\n1,-999,old\n")
    command("fit d.csv --target y --model tree --na=-999 -o m.gtm")
    command("predict m.gtm new.csv -o out.csv")
    assert Path("out.csv").read_text().replace('"', "").split() == ["prediction", "old"]
    assert "against 'y'" in command("evaluate m.gtm new.csv").out

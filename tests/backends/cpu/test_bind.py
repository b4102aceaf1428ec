from tests.support import run_python

FIT = """
import numba.core.event
from gputrees import GradientBoostingClassifier
from tests.support import messy_table
X, signal = messy_table(300)
with numba.core.event.install_recorder("numba:compile") as compiles:
    GradientBoostingClassifier(n_estimators=2, device="cpu").fit(X, signal > 1).predict_proba(X)
print(len(compiles.buffer))
"""
USE = """
import numpy as np, outer
from gputrees_backends.cpu.backend import CpuBackend
out = np.zeros(1)
CpuBackend().each(outer.fill, 1, out)
print(out[0])
"""
OUTER = """
from gputrees_backends.formulas import Floats
from constants import OFFSET
from inner import number

def fill(index: int, out: Floats) -> None:
    out[index] = number() + OFFSET
"""


def test_a_second_process_compiles_nothing():
    run_python(FIT)
    assert run_python(FIT).strip() == "0"


def test_editing_a_callee_or_a_constant_in_another_file_recompiles(tmp_path):
    def result(number, offset):
        (tmp_path / "inner.py").write_text(f"def number() -> float:\n    return {number}\n")
        (tmp_path / "constants.py").write_text(f"OFFSET = {offset}\n")
        settings = {"GPUTREES_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
        return float(run_python(USE, first_on_path=[tmp_path], **settings))

    (tmp_path / "outer.py").write_text(OUTER)
    assert [result(1.0, 0.5), result(2.0, 0.5), result(2.0, 0.25)] == [1.5, 2.5, 2.25]
    assert len(list((tmp_path / "cache").iterdir())) == 3

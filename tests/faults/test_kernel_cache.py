import errno
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from gputrees_backends import notices
from gputrees_backends.cpu.bind import bind
from tests.faults.support import DAMAGES, halve
from tests.support import run_python


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUTREES_CACHE_DIR", str(tmp_path / "cache"))
    notices.announce_not_kept.cache_clear()
    return tmp_path / "cache"


def compiles(dtype=np.float64):
    """Use a kernel as a new process would, and tell whether it had to be compiled."""
    kernel, values = bind(halve, {}), np.array([3, 5], dtype)
    kernel(1, values)
    assert values.tolist() == [3, 2.5]
    return not kernel.stats.cache_hits


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_kernel_is_replaced(folder, damage):
    assert compiles()
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [compiles(), compiles(), len(list(folder.iterdir()))] == [True, False, 1]


def test_one_kernel_in_anothers_file_is_not_run(folder):
    assert [compiles(np.float32), compiles(np.float64)] == [True, True]
    one, other = folder.iterdir()
    contents = one.read_bytes(), other.read_bytes()
    one.write_bytes(contents[1])
    other.write_bytes(contents[0])
    assert [compiles(np.float32), compiles(np.float64)] == [True, True]


def test_a_read_only_cache_serves_what_it_holds(monkeypatch, caplog):
    assert compiles()
    monkeypatch.setattr(Path, "write_bytes", Mock(side_effect=OSError(errno.EROFS, "Read-only file system")))
    assert [compiles(), compiles(np.float32), compiles(np.float32)] == [False, True, True]
    assert caplog.text.count("(Read-only file system), so each process compiles them. Set GPUTREES_CACHE_DIR") == 1


def test_a_full_disk_leaves_no_part_of_a_file(folder, monkeypatch):
    def fill_up(path, content):
        path.write_text("a part")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    assert compiles()
    assert list(folder.iterdir()) == []


def test_kernels_run_where_no_folder_can_be_made(folder, monkeypatch):
    folder.touch()  # unlike permissions, a file in the way also stops root
    assert compiles()
    for variable in ("GPUTREES_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(Path, "home", Mock(side_effect=RuntimeError("Could not determine home directory.")))
    assert compiles()


def test_two_processes_may_compile_at_once(tmp_path):
    code = """
import os, sys, time, numpy as np
from tests.faults.test_kernel_cache import compiles
os.mkdir({gate!r} + "/{0}")
while len(os.listdir({gate!r})) < 2:
    time.sleep(0.01)
compiles(np.{0}), compiles(np.{1})
"""
    (gate := tmp_path / "gate").mkdir()
    orders = [("float32", "float64"), ("float64", "float32")]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run_python, [code.format(*order, gate=str(gate)) for order in orders]))
    assert [compiles(np.float32), compiles(np.float64)] == [False, False]

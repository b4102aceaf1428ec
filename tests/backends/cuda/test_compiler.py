import os
import re
from pathlib import Path
from unittest.mock import Mock

import pytest

from gputrees_backends.cuda import compiler
from tests.emulator.build import kernel_names, written_kernels
from tests.faults.support import DAMAGES
from tests.support import unavailable
from tests.workload import exercise

ARCHITECTURES = [75, 80, 90, 120]
LONG_SOURCE = 100_000  # characters
TINY_KERNEL = 'extern "C" __global__ void touch(int* out) { *out = 1; }'


@pytest.fixture(autouse=True)
def nvrtc():
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        unavailable(f"NVRTC is not installed: {error}")


def sources_for(architecture, sources):
    """The direct search's four variants take longer than all the other kernels, so they get an architecture each."""
    long = sorted((source for source in sources if len(source) > LONG_SOURCE), key=len)
    assert len(long) >= len(ARCHITECTURES)
    if os.environ.get("GPUTREES_LARGE"):
        return sources
    return [*sources.difference(long), *long[ARCHITECTURES.index(architecture) :: len(ARCHITECTURES)]]


@pytest.mark.emulated
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_kernel_compiles_without_spills_or_warnings(emulator, architecture):
    exercise("cuda")
    compiled = set()
    for source in sources_for(architecture, emulator.sources):
        log = compiler.compile_source(source, architecture).log
        assert "warning" not in log
        usage = re.findall(r"properties for (\w+)\s+.*?(\d+) bytes stack frame, (\d+) bytes spill stores", log)
        assert sorted(usage) == sorted((name, "0", "0") for name in kernel_names(source))
        static_bytes = max(map(int, re.findall(r"(\d+) bytes smem", log)), default=0)
        takes_all = {"build_histograms", "add_trees_staged"} & set(kernel_names(source))
        assert static_bytes <= (0 if takes_all else 48 * 1024)  # sm_75 has no more than those two ask for
        compiled |= set(kernel_names(source))
    assert compiled >= {"each", "each_team", *written_kernels()}


def test_a_source_is_compiled_once_for_each_architecture(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUTREES_CACHE_DIR", str(tmp_path / "new"))
    paths = {compiler.cubin(TINY_KERNEL, architecture) for architecture in (80, 90)}
    monkeypatch.delattr(compiler, "compile_source")
    assert compiler.cubin(TINY_KERNEL, 90).read_bytes().startswith(b"\x7fELF")
    assert set((tmp_path / "new").iterdir()) == paths
    assert len(paths) == 2


def test_a_compile_error_carries_the_log():
    with pytest.raises(compiler.CompileError, match="nonesuch"):
        compiler.compile_source(TINY_KERNEL.replace("= 1", "= nonesuch"), 90)


def test_kernels_compile_without_a_cache_folder(tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # unlike permissions, a file in the way also stops root
    monkeypatch.setenv("GPUTREES_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert compiler.cubin(TINY_KERNEL, 90).read_bytes().startswith(b"\x7fELF")


def test_kernels_compile_without_a_home(monkeypatch):
    for variable in ("GPUTREES_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(Path, "home", Mock(side_effect=RuntimeError("Could not determine home directory.")))
    assert compiler.cubin(TINY_KERNEL, 80).read_bytes().startswith(b"\x7fELF")


def test_cached_kernels_follow_the_umask(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUTREES_CACHE_DIR", str(tmp_path))
    previous = os.umask(0o027)
    try:
        assert compiler.cubin(TINY_KERNEL, 90).stat().st_mode & 0o777 == 0o640
    finally:
        os.umask(previous)


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_cubin_is_compiled_again(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("GPUTREES_CACHE_DIR", str(tmp_path))
    path = compiler.cubin(TINY_KERNEL, 90)
    sound = path.read_bytes()
    path.write_bytes(damage(sound))
    assert compiler.cubin(TINY_KERNEL, 90).read_bytes() == sound

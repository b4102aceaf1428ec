"""Compiles CUDA C++ with NVRTC, which needs no driver, and keeps the result on disk."""

import atexit
import hashlib
import os
import shutil
import tempfile
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from gputrees_backends.notices import announce_compiling

# Fused multiply-adds and flushed denormals would round differently from the CPU.
OPTIONS = ("--std=c++20", "--fmad=false", "--ftz=false", "--prec-div=true", "--ptxas-options=--verbose")


class CompileError(RuntimeError):
    """NVRTC refused a source."""


class Compiled(NamedTuple):
    cubin: bytes
    log: str  # gives each kernel's registers and spills


def _checked(outcome: tuple[Any, ...]) -> Any:
    status, *results = outcome
    if status != 0:
        raise CompileError(f"NVRTC failed with {status.name}.")
    return results[0] if len(results) == 1 else results


def compile_source(source: str, architecture: int) -> Compiled:
    """Compile for one architecture, such as 90."""
    nvrtc = import_module("cuda.bindings.nvrtc")
    options = [option.encode() for option in (*OPTIONS, f"--gpu-architecture=sm_{architecture}")]
    program = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"gputrees.cu", 0, [], []))
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        raw_log = bytearray(_checked(nvrtc.nvrtcGetProgramLogSize(program)))
        _checked(nvrtc.nvrtcGetProgramLog(program, raw_log))
        log = raw_log.rstrip(b"\0").decode()
        if status != 0:
            raise CompileError(f"NVRTC could not compile for sm_{architecture} ({status.name}):\n{log}")
        binary = bytearray(_checked(nvrtc.nvrtcGetCUBINSize(program)))
        _checked(nvrtc.nvrtcGetCUBIN(program, binary))
        return Compiled(bytes(binary), log)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def cache_folder() -> Path:
    """Return where compiled kernels are kept."""
    if chosen := os.environ.get("GPUTREES_CACHE_DIR"):
        return Path(chosen)
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gputrees"
    except RuntimeError:  # a container's user may have no home
        return _temporary_folder()


@cache
def _temporary_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="gputrees-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def cubin(source: str, architecture: int) -> Path:
    """Return the file that holds `source` compiled, compiling it unless an earlier process did."""
    version = _checked(import_module("cuda.bindings.nvrtc").nvrtcVersion())
    digest = hashlib.sha256(repr((source, architecture, OPTIONS, version)).encode()).hexdigest()
    name = f"{digest[:32]}.cubin"
    try:
        return _compiled_at(cache_folder() / name, source, architecture)
    except OSError:
        return _compiled_at(_temporary_folder() / name, source, architecture)


def _compiled_at(path: Path, source: str, architecture: int) -> Path:
    if os.access(path, os.R_OK):
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    # Renamed into place, so that another process never reads half a file. tempfile's files would ignore the umask.
    draft = path.with_suffix(f".{uuid4().hex}")
    draft.touch()  # an unwritable folder fails here, before the slow part
    try:
        announce_compiling("GPU")
        draft.write_bytes(compile_source(source, architecture).cubin)
        return draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

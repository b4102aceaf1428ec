"""Compiles CUDA C++ with NVRTC, which needs no driver, and keeps the result on disk."""

import hashlib
import os
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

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
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gputrees"
    return Path(os.environ.get("GPUTREES_CACHE_DIR") or default)


def cubin(source: str, architecture: int) -> Path:
    """Return the file that holds `source` compiled, compiling it unless an earlier process did."""
    version = _checked(import_module("cuda.bindings.nvrtc").nvrtcVersion())
    digest = hashlib.sha256(repr((source, architecture, OPTIONS, version)).encode()).hexdigest()
    path = cache_folder() / f"{digest[:32]}.cubin"
    if not path.exists():
        announce_compiling("GPU")
        binary = compile_source(source, architecture).cubin
        path.parent.mkdir(parents=True, exist_ok=True)
        # Renamed into place, so that another process never reads half a file.
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(binary)
        Path(file.name).replace(path)
    return path

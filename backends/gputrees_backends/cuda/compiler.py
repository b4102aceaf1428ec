"""Compiles CUDA C++ with NVRTC, which needs no driver, and keeps the result on disk."""

from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from gputrees_backends import kernel_cache
from gputrees_backends.notices import announce_compiling

# Fused multiply-adds and flushed denormals would round differently from the CPU.
ROUNDING = ("--fmad=false", "--ftz=false", "--prec-div=true")
# "--minimal" leaves out the declarations for textures and for launches from the device, and so compiles sooner.
OPTIONS = ("--std=c++20", "--minimal", *ROUNDING, "--ptxas-options=--verbose")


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


def cubin(source: str, architecture: int) -> Path:
    """Return a file that holds `source` compiled, compiling it unless an earlier process did."""
    version = _checked(import_module("cuda.bindings.nvrtc").nvrtcVersion())
    key = kernel_cache.key_of(source, architecture, OPTIONS, version)
    if kept := kernel_cache.find(key):
        return kept.path
    announce_compiling("GPU")
    binary = compile_source(source, architecture).cubin
    return kernel_cache.keep(key, binary) or kernel_cache.write(kernel_cache.temporary_folder(), key, binary)

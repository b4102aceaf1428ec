"""Builds CUDA sources into shared libraries with g++."""

import ctypes
import hashlib
import os
import re
import subprocess
import tempfile
from functools import cache
from importlib.resources import files
from pathlib import Path

SHIM = Path(__file__).with_name("shim.h")
LIBRARIES = Path(__file__).parents[2] / ".pytest_cache" / "emulator"
# Symbols are hidden, or libraries would share their static variables.
FLAGS = (
    "-std=c++20",
    "-shared",
    "-fPIC",
    "-fvisibility=hidden",
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-fcf-protection=none",
)
PORTABLE_FLAGS = FLAGS if os.uname().machine == "x86_64" else FLAGS[:-1]
PLAIN = ("-O1",)
SANITIZED = ("-O1", "-g1", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")


def kernel_names(source):
    return re.findall(r"^KERNEL\([\w, ]+\) (\w+)\(", source, re.MULTILINE)


def written_kernels():
    folder = files("gputrees_backends.cuda").joinpath("kernels")
    return {name for file in folder.iterdir() for name in kernel_names(file.read_text())}


def compile_library(text, flags):
    path = LIBRARIES / f"{hashlib.sha256(repr((text, flags)).encode()).hexdigest()[:24]}.so"
    if not path.exists():
        LIBRARIES.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=LIBRARIES) as folder:
            built = Path(folder) / "kernels.so"
            command = ["g++", *PORTABLE_FLAGS, *flags, "-x", "c++", "-", "-o", built]
            # The compiler must not inherit a preloaded sanitizer.
            environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
            outcome = subprocess.run(command, input=text, text=True, capture_output=True, env=environment)
            assert outcome.returncode == 0, outcome.stderr
            built.replace(path)
    return path


@cache
def build(source, flags):
    """Return the library for `source`, which exports launch_<kernel> and describe_<kernel>."""
    exports = "".join(f"EXPORT_KERNEL({name})\n" for name in kernel_names(source))
    return ctypes.CDLL(str(compile_library(SHIM.read_text() + source + exports, flags)))

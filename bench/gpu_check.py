"""Checks the CUDA backend on a real GPU in under 8 minutes, and writes one Markdown report.

Runs from a checkout, with no install and no network, given the dependencies, CuPy, pytest and hypothesis:

    python bench/gpu_check.py --report gpu_report.md [--wheels FOLDER]

Wheels in FOLDER are unpacked beside the run, for packages that the machine lacks, such as XGBoost.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
BUDGET_SECONDS = 465
PYTHON = sys.executable
DESCRIBE = """
import sys, cupy, numba, numpy
from cuda.bindings import nvrtc
import gputrees
from gputrees_backends.cuda import runtime
gpu = runtime.open_gpu(None)
print(cupy.cuda.runtime.getDeviceProperties(gpu.index)["name"].decode(), f"sm_{gpu.architecture}")
print("driver", cupy.cuda.runtime.driverGetVersion(), "NVRTC", nvrtc.nvrtcVersion()[1:], "Python", sys.version)
print(*(f"{module.__name__} {module.__version__}" for module in (gputrees, cupy, numba, numpy)), sep=", ")
"""
SELF_CHECK = "from gputrees_backends.devices import choose_backend; print(choose_backend('cuda', 1, None, 0).name)"
SMALL_FITS = (
    "from tests.workload import exercise; from tests.backends.cuda.long_walks import long_walks; "
    "exercise('cuda'); long_walks('cuda')"
)
# To memcheck, an overrun that stays inside one of the pool's blocks is a valid access.
NO_POOL = "import cupy; cupy.cuda.set_allocator(None)"


class Step(NamedTuple):
    title: str
    command: list[str]
    seconds: int


def steps() -> list[Step]:
    """The first must pass for the others to run. The limits add up to more than the budget, which also applies."""
    workers = ["-n", str(min(8, os.cpu_count() or 1))] if find_spec("xdist") else []
    sanitizer = ["compute-sanitizer", "--error-exitcode=1", "--print-limit=20"]
    compare = [PYTHON, "-m", "bench.compare", "--repeats", "1", "--only", "gputrees-cuda", "xgboost-cuda"]
    return [
        Step("Machine", [PYTHON, "-c", DESCRIBE], 40),
        Step("Self-check", [PYTHON, "-c", SELF_CHECK], 40),
        Step("Tests", [PYTHON, "-m", "pytest", "-m", "cuda", "-q", "--tb=short", "--maxfail=15", *workers], 150),
        Step("memcheck", [*sanitizer, "--tool=memcheck", PYTHON, "-c", f"{NO_POOL}; {SMALL_FITS}"], 50),
        Step("racecheck", [*sanitizer, "--tool=racecheck", PYTHON, "-c", SMALL_FITS], 50),
        Step("Beside the CPU and XGBoost", [*compare, "gputrees-cpu", "--", "1000000x28", "100000x28"], 70),
        Step("Depth 6", [*compare, "--", "10000000x28", "500000x54x7", "500000x90x0", "100000x2000"], 130),
        Step("Forests", [*compare, "--model", "RandomForest", "--depth", "16", "--", "500000x28"], 50),
        Step("Depth 10", [*compare, "--depth", "10", "10000000x28", "500000x90x0"], 80),
    ]


def run(command: list[str], seconds: float, environment: dict[str, str]) -> tuple[str, str]:
    """Return a verdict and the output, which is kept even if the command has to be stopped."""
    if seconds <= 0:
        return "not run: out of time", ""
    settings = {"cwd": ROOT, "env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    try:
        process = subprocess.Popen(command, text=True, start_new_session=True, **settings)
    except FileNotFoundError:
        return f"not run: {command[0]} is not on the PATH", ""
    try:
        output, _ = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        return f"stopped after {seconds:.0f} s", process.communicate()[0]
    return "passed" if process.returncode == 0 else f"failed with status {process.returncode}", output


def check(plan: list[Step], report: Path, environment: dict[str, str]) -> bool:
    """Run the plan, rewriting the report after each step. Return whether all of it passed."""
    deadline, sections, verdicts = time.monotonic() + BUDGET_SECONDS, ["# GPU check"], []
    for step in plan:
        started = time.monotonic()
        verdict, output = run(step.command, min(step.seconds, deadline - started), environment)
        verdicts.append(verdict)
        sections.append(
            f"## {step.title}: {verdict} ({time.monotonic() - started:.0f} s)\n\n```\n{output[-20_000:]}```"
        )
        report.write_text("\n\n".join(sections) + "\n", encoding="utf-8")
        print(f"{step.title}: {verdict}", flush=True)
        if verdicts[0] != "passed":
            break
    return set(verdicts) == {"passed"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--report", type=Path, default=Path("gpu_report.md"))
    parser.add_argument("--wheels", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as unpacked:
        for wheel in options.wheels.glob("*.whl") if options.wheels else []:
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(unpacked)
        path = [str(ROOT), str(ROOT / "backends"), unpacked, *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(path), "PYTHONUNBUFFERED": "1"}
        passed = check(steps(), options.report, environment)
    print(f"Report: {options.report}")
    raise SystemExit(not passed)


if __name__ == "__main__":
    main()

"""Knows how much memory there is, and turns a lack of it into an error that gives the sizes and the way out."""

import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from traceback import format_tb
from typing import Any

from gputrees_backends.cuda.runtime import GpuFullError
from gputrees_backends.protocol import Backend

SMALLER = "fewer rows or columns at a time, a lower max_bins, or smaller trees (max_depth, min_samples_leaf)"
NOTED_FRAMES = 5


class OutOfMemoryError(MemoryError):
    """The host or a GPU has too little memory for a fit or a prediction."""


def releasing[Result](function: Callable[..., Result], /, *arguments: Any, **keywords: Any) -> Result:
    """Call `function`. If memory runs out or Ctrl-C ends it, free its arrays: a notebook keeps the last traceback."""
    try:
        return function(*arguments, **keywords)
    except OutOfMemoryError:
        raise
    except MemoryError as error:
        asked = str(error).rstrip(".") or "An allocation failed"
        gpu = error.gpu if isinstance(error, GpuFullError) else None
    except KeyboardInterrupt as error:
        error.add_note("Interrupted in:\n" + "".join(format_tb(error.__traceback__, -NOTED_FRAMES)).rstrip())
        error.__traceback__ = None  # even cleared frames would keep their closures
        raise
    gc.collect()
    if gpu is None:
        raise OutOfMemoryError(f"The host is out of memory. {asked}. {_host_sizes()}Use {SMALLER}.")
    raise OutOfMemoryError(
        f'GPU {gpu.index} is out of memory. {asked}. {_sizes(*gpu.release())}Use device="cpu", or free what other '
        f"libraries hold on the GPU, or use {SMALLER}."
    )


@cache
def _machine_memory() -> int:
    """A container's limit may be below the machine's."""
    sizes = [sys.maxsize]
    if hasattr(os, "sysconf"):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, ValueError):
        sizes.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(sizes)


def host_memory() -> int:
    stated = os.environ.get("GPUTREES_MEMORY_GB")
    return int(float(stated) * 1e9) if stated else _machine_memory()


def reserve(backend: Backend, needs: dict[str, int], way_out: str) -> None:
    """Refuse what cannot fit. Otherwise shrink the backend's budgets to what the `needs`, in bytes, leave."""
    if (spare := backend.memory - sum(needs.values())) < 0:
        parts = ", ".join(f"{size / 1e9:.3g} GB for {what}" for what, size in needs.items())
        raise OutOfMemoryError(
            f"This fit needs at least {sum(needs.values()) / 1e9:.3g} GB ({parts}), but {backend.name} has "
            f"{backend.memory / 1e9:.3g} GB. {way_out}"
        )
    backend.histogram_bytes = min(backend.histogram_bytes, spare // 4)
    backend.batch_bytes = min(backend.batch_bytes, spare // 2)


def _sizes(free: int, total: int) -> str:
    return f"Without this call's arrays, {free:,} of its {total:,} bytes are free. "


def _host_sizes() -> str:
    if "SC_AVPHYS_PAGES" not in getattr(os, "sysconf_names", ()):
        return ""
    return _sizes(*(os.sysconf(pages) * os.sysconf("SC_PAGE_SIZE") for pages in ("SC_AVPHYS_PAGES", "SC_PHYS_PAGES")))

"""Turns a lack of memory into an error that gives the sizes and the way out, and itself holds no arrays."""

import gc
import os
from collections.abc import Callable
from traceback import format_tb
from typing import Any, TypeVar

from gputrees_backends.cuda.runtime import GpuFullError

SMALLER = "fewer rows or columns at a time, a lower max_bins, or smaller trees (max_depth, min_samples_leaf)"
NOTED_FRAMES = 5

Result = TypeVar("Result")


class OutOfMemoryError(MemoryError):
    """The host or a GPU has too little memory for a fit or a prediction."""


def releasing(function: Callable[..., Result], /, *arguments: Any, **keywords: Any) -> Result:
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


def _sizes(free: int, total: int) -> str:
    return f"Without this call's arrays, {free:,} of its {total:,} bytes are free. "


def _host_sizes() -> str:
    if "SC_AVPHYS_PAGES" not in getattr(os, "sysconf_names", ()):
        return ""
    return _sizes(*(os.sysconf(pages) * os.sysconf("SC_PAGE_SIZE") for pages in ("SC_AVPHYS_PAGES", "SC_PHYS_PAGES")))

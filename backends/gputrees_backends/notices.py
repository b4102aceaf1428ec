"""Tells the user why a first fit is slow."""

import logging
from functools import cache


@cache
def announce_compiling(device: str) -> None:
    """Say it once in a process. A warning is the least level that shows where logging is not set up."""
    logging.getLogger("gputrees").warning("gputrees is compiling kernels for this %s. They are kept for later.", device)


@cache
def announce_not_kept(reason: str) -> None:
    logging.getLogger("gputrees").warning(
        "gputrees cannot keep its kernels (%s), so each process compiles them. Set GPUTREES_CACHE_DIR to a folder that "
        "can be written.",
        reason,
    )

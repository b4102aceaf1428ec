"""Keeps compiled kernels on disk, for both backends.

A file is named by its key and a checksum, so a damaged one is never used. There is no index, on which two processes
could disagree.
"""

import atexit
import hashlib
import os
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from gputrees_backends.notices import announce_not_kept


class Kept(NamedTuple):
    path: Path
    content: bytes


def key_of(*parts: object) -> str:
    """Return a name for all that decides a kernel's machine code."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def cache_folder() -> Path:
    """Return where kernels are kept for later processes."""
    if chosen := os.environ.get("GPUTREES_CACHE_DIR"):
        return Path(chosen)
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gputrees"
    except RuntimeError as error:  # a container's user may have no home
        raise FileNotFoundError(error) from error


@cache
def temporary_folder() -> Path:
    """Return a folder that lasts as long as this process."""
    folder, owner = tempfile.mkdtemp(prefix="gputrees-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # not in a forked child
            shutil.rmtree(folder, ignore_errors=True)

    return Path(folder)


def _name(key: str, content: bytes) -> str:
    return f"{key}-{hashlib.sha256(key.encode() + content).hexdigest()[:32]}.kernel"


def find(key: str) -> Kept | None:
    """Return a sound file of this key, if there is one. Damaged ones are removed."""
    with suppress(OSError):
        for path in cache_folder().glob(f"{key}-*.kernel"):
            with suppress(OSError):
                content = path.read_bytes()
                if path.name == _name(key, content):
                    return Kept(path, content)
                path.unlink()
    return None


def write(folder: Path, key: str, content: bytes) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    # Renamed into place, so that another process never reads half a file. tempfile's files would ignore the umask.
    draft = folder / uuid4().hex
    try:
        draft.write_bytes(content)
        return draft.replace(folder / _name(key, content))
    finally:
        draft.unlink(missing_ok=True)


def keep(key: str, content: bytes) -> Path | None:
    """Write a kernel to the cache, unless that is read-only or full."""
    try:
        return write(cache_folder(), key, content)
    except OSError as error:
        announce_not_kept(error.strerror or str(error))
        return None

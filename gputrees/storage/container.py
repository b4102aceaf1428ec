"""A ZIP archive of one JSON document and NumPy arrays, sealed by a checksum and written in one step."""

import json
import math
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_STORED, ZipFile, ZipInfo

from numpy.lib import format as npy

from gputrees.model.checks import require
from gputrees.storage.values import PLAIN_DTYPE, size_claimed
from gputrees_backends.protocol import HostArray

FORMAT = 1
MOST_UNPACKED_BYTES = 1 << 37
MOST_DOCUMENT_BYTES = 1 << 30
DOCUMENT = "model.json"
SEAL = b"gputrees CRC-32 "  # the archive's comment, followed by the checksum of every byte before those digits
DIGITS = 8
CHUNK = 1 << 20


def check_format(number: Any) -> None:
    require(type(number) is int and number >= 1, "It states no format.")
    require(number <= FORMAT, f"It is in format {number}, and this release reads up to {FORMAT}. Upgrade gputrees.")


def write(path: Path, model: Any, arrays: dict[str, HostArray]) -> None:
    """`model` is ready for JSON, and refers to the arrays by name."""
    text = json.dumps({"format": FORMAT, "model": model}, allow_nan=False, separators=(",", ":")).encode()
    with replacing(path) as file:
        with ZipFile(file, "w") as archive:
            archive.comment = SEAL + b"0" * DIGITS
            archive.writestr(ZipInfo(DOCUMENT), text)  # a bare ZipInfo has a fixed date
            for name, array in arrays.items():
                with archive.open(ZipInfo(name), "w", force_zip64=True) as member:
                    npy.write_array(member, array, (1, 0), allow_pickle=False)
        size = file.seek(0, os.SEEK_END)
        _parse(text, size)  # what is too large to load is not saved
        checksum = _checksum(file, size)
        file.seek(size - DIGITS)
        file.write(checksum)


def read(file: IO[bytes]) -> tuple[Any, dict[str, HostArray]]:
    """Return what `write` was given."""
    size = file.seek(0, os.SEEK_END)
    _check_sizes(0, size)
    file.seek(max(0, size - len(SEAL) - DIGITS))
    ending = file.read(len(SEAL) + DIGITS)
    require(ending.startswith(SEAL), "It is cut short, or is not a gputrees model file.")
    require(ending[len(SEAL) :] == _checksum(file, size), "Its checksum is wrong, so it was damaged or altered.")
    with ZipFile(file) as archive:
        members = archive.infolist()
        # With nothing compressed and nothing overlapping, reading costs no more than the file's size.
        require(all(own.compress_type == ZIP_STORED for own in members), "A member is compressed.")
        claimed = sum(max(own.file_size, own.compress_size) for own in members)
        require(claimed <= size, f"Its members claim {claimed} bytes, but it has {size}.")
        _check_sizes(archive.getinfo(DOCUMENT).file_size, size)
        document = _parse(archive.read(DOCUMENT), size)
        check_format(document.get("format"))
        return document["model"], {own.filename: _array(archive, own) for own in members if own.filename != DOCUMENT}


def _check_sizes(document: int, unpacked: int) -> None:
    require(document <= MOST_DOCUMENT_BYTES, f"Its JSON has {document} bytes, over the limit of {MOST_DOCUMENT_BYTES}.")
    require(
        unpacked <= MOST_UNPACKED_BYTES, f"It unpacks to {unpacked} bytes, over the limit of {MOST_UNPACKED_BYTES}."
    )


def _parse(text: bytes, file_size: int) -> Any:
    sizes = [file_size]

    def counted(entry: dict[str, Any]) -> dict[str, Any]:
        sizes.append(size_claimed(entry))
        return entry

    document = json.loads(text, object_hook=counted)
    _check_sizes(len(text), sum(sizes))
    return document


def _array(archive: ZipFile, info: ZipInfo) -> HostArray:
    with archive.open(info) as member:
        require(npy.read_magic(member) == (1, 0), f"{info.filename} is not an array of NPY version 1.0.")
        shape, _, dtype = npy.read_array_header_1_0(member)
        require(PLAIN_DTYPE.fullmatch(dtype.str), f"{info.filename} is an array of {dtype}, which is not plain.")
        size = member.tell() + math.prod(shape) * dtype.itemsize
        require(size == info.file_size, f"{info.filename} claims {size} bytes, but has {info.file_size}.")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)


def _checksum(file: IO[bytes], size: int) -> bytes:
    checksum = file.seek(0)
    for left in range(size - DIGITS, 0, -CHUNK):
        checksum = zlib.crc32(file.read(min(left, CHUNK)), checksum)
    return b"%08x" % checksum


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Yield a new file, which takes the place of `path` once it is whole and on the disk."""
    path = path.resolve()  # a link keeps pointing to the model
    if path.exists() and not path.is_file():
        raise FileExistsError(f"{path} is a folder or a device, so a model cannot replace it.")
    draft = path.with_name(f".{path.name[:40]}.{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb+") as file:  # unlike those of tempfile, its permissions follow the umask
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

"""Takes model files apart and puts them together with a valid checksum, by the manual and with none of our code."""

import io
import json
import zipfile
import zlib

import numpy as np


def sealed(content):
    return content[:-8] + b"%08x" % zlib.crc32(content[:-8])


def npy_of(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


class Opened:
    def __init__(self, path):
        with zipfile.ZipFile(path) as archive:
            self.members = {name: archive.read(name) for name in archive.namelist()}
        self.document = json.loads(self.members.pop("model.json"))
        (self.state,) = self.document["model"]["$estimator"]
        self.fitted = self.state["fitted"]

    def array(self, entry):
        return np.load(io.BytesIO(self.members[entry["$array"][0]]))

    def entry_for(self, array):
        name = f"arrays/{len(self.members)}.npy"
        self.members[name] = npy_of(array)
        return {"$array": [name]}

    def unpacked(self, entry):
        length, mask, values = entry["$packed"]
        array = np.zeros(length)
        array[np.unpackbits(self.array(mask), count=length).view(bool)] = self.array(values)
        return array

    def packed(self, array, name):
        with np.errstate(invalid="ignore"):
            values = array[array != 0].astype(float if name in FLOATS else np.int32)
        return {"$packed": [len(array), self.entry_for(np.packbits(array != 0)), self.entry_for(values)]}

    def change_trees(self, name, change):
        """`change` takes one of the trees' arrays as floats, and returns another."""
        trees = self.fitted["trees"]
        trees[name] = self.packed(change(self.unpacked(trees[name])), name)

    def write(self, path, compression=zipfile.ZIP_STORED):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", compression) as archive:
            archive.comment = b"gputrees CRC-32 00000000"
            for name, content in ({"model.json": json.dumps(self.document)} | self.members).items():
                archive.writestr(name, content)
        path.write_bytes(sealed(buffer.getvalue()))
        return path


FLOATS = {"threshold", "value", "weight", "gain", "impurity", "votes", "upper"}

"""Files that are damaged, or that were changed and then given a valid checksum."""

import io
import pickle
import struct
import sys
import zipfile

import numpy as np
import pytest

import gputrees as gt
from gputrees.storage import container
from tests.storage.files import Opened, npy_of, sealed
from tests.storage.models import fitted


@pytest.fixture
def opened(path):
    def open_up(name):
        fitted(name).save(path)
        return Opened(path)

    return open_up


def refused(path, cause):
    with pytest.raises(gt.ModelFileError, match=f"Cannot load .*{path.name}.*{cause}"):
        gt.load(path)


def test_every_cut_and_every_changed_byte_is_refused(path):
    gt.RandomForestRegressor(monotonic_cst=np.ones(2)).save(path)
    content = path.read_bytes()
    for at in range(len(content)):
        path.write_bytes(content[:at])
        refused(path, "cut short")
        path.write_bytes(content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :])
        refused(path, "(checksum|not a gputrees model)")


def test_other_files_are_refused(path):
    with pytest.raises(FileNotFoundError):
        gt.load(path)
    path.write_bytes(pickle.dumps(fitted("ranker")))
    refused(path, "not a gputrees model")


def test_a_later_format_is_refused_in_a_file_and_in_a_pickle(opened, path, monkeypatch):
    newer = opened("ranker")
    newer.document["format"] = 2
    refused(newer.write(path), "format 2.*Upgrade")
    with monkeypatch.context() as later:
        later.setattr(container, "FORMAT", 2)
        pickled = pickle.dumps(fitted("ranker"))
    with pytest.raises(gt.ModelFileError, match=r"format 2.*Upgrade"):
        pickle.loads(pickled)


def header(shape, dtype):
    buffer = io.BytesIO()
    np.lib.format.write_array_header_1_0(buffer, {"descr": dtype, "fortran_order": False, "shape": shape})
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("member", "cause"),
    [
        (header((2**40,), "<f8"), "claims 8796093022"),
        (header((2**60,), "<U0"), "not plain"),
        (header((1,), "<M8[0s]") + bytes(8), "not plain"),
        (npy_of(np.array([print], object)), "not plain"),
    ],
    ids=["long", "empty items", "no unit", "pickle"],
)
def test_an_array_must_be_plain_and_as_long_as_it_claims(member, cause, opened, path):
    changed = opened("ranker")
    changed.members["arrays/1.npy"] = member
    refused(changed.write(path), cause)


def test_sizes_that_a_small_file_only_claims_are_refused(opened, path):
    changed = opened("ranker")
    refused(changed.write(path, zipfile.ZIP_DEFLATED), "compressed")
    content = bytearray(changed.write(path).read_bytes())
    struct.pack_into("<I", content, content.index(b"PK\1\2") + 24, 2**31)
    path.write_bytes(sealed(bytes(content)))
    refused(path, "members claim")
    for length, cause in ((2**40, "over the limit of 137438953472"), (2**33, "not of the length")):
        changed.fitted["trees"]["gain"]["$packed"][0] = length
        refused(changed.write(path), cause)


@pytest.mark.parametrize("limit", ["MOST_UNPACKED_BYTES", "MOST_DOCUMENT_BYTES"])
def test_the_limits_hold_for_saving_too(limit, path, monkeypatch):
    fitted("ranker").save(path)
    monkeypatch.setattr(container, limit, 500)
    with pytest.raises(gt.ModelFileError, match=r"Cannot save.*over the limit of 500"):
        fitted("tree-values").save(path)
    refused(path, "over the limit of 500")


def setting(at, value):
    return lambda array: np.where(np.arange(len(array)) == at % len(array), value, array)


@pytest.mark.parametrize(
    ("name", "array", "change", "cause"),
    [
        ("forest-values", "feature", setting(0, 6), "column that the model lacks"),
        ("forest-values", "feature", setting(0, -2), "column that the model lacks"),
        ("forest-values", "feature", setting(-1, 0), "do not form a tree"),
        ("tree-values", "feature", lambda feature: feature[::-1], "do not form a tree"),  # a node is its own child
        ("forest-values", "node_counts", lambda counts: np.r_[counts[0] + 2, counts[1] - 2, counts[2]], "form a tree"),
        ("forest-values", "node_counts", setting(0, 2**30), "do not add up"),
        ("forest-values", "gain", lambda gain: gain[1:], "differ in length"),
        ("forest-values", "value", setting(-1, np.inf), "not finite"),
        ("forest-values", "threshold", np.nan_to_num, "does not suit"),
        ("forest-values", "threshold", setting(-1, np.nan), "does not suit"),
        ("forest-values", "set_codes", setting(-1, 10), "category that its column lacks"),
        ("forest-classes", "vote_slots", np.zeros_like, "ascending"),
        ("forest-values", "set_sizes", setting(0, 0), "sets of categories are not of the sizes"),
        ("forest-classes", "vote_slots", setting(-1, 3), "class or output that the model lacks"),
        ("forest-classes", "vote_slots", setting(0, -1), "class or output that the model lacks"),
        ("forest-classes", "vote_counts", lambda counts: counts + 1, "votes are not of the sizes"),
        ("forest-classes", "votes", lambda votes: votes[1:], "differ in number"),
    ],
)
def test_trees_are_checked(name, array, change, cause, opened, path):
    changed = opened(name)
    changed.change_trees(array, change)
    refused(changed.write(path), cause)


def nested(levels):
    return [nested(levels - 1)] if levels else []


TWISTER = {"$random_state": [[1] * 624, -(10**9), 0, 0.0]}
UNFITTED = {"$estimator": [{"name": "DecisionTreeRegressor", "parameters": {}, "fitted": None}]}


@pytest.mark.parametrize(
    ("name", "place", "value", "cause"),
    [
        ("ranker", "name", "this.s", "no estimator named 'this.s'"),
        ("ranker", "parameters/init", {"$this": []}, "no values of type"),
        ("ranker", "parameters/predict", 1, r"no parameters \['predict'\]"),
        ("ranker", "parameters/n_jobs", "many", "n_jobs must be"),
        ("ranker", "parameters/random_state", TWISTER, "place is out of range"),
        ("ranker", "parameters/monotonic_cst", nested(60), "nested beyond"),
        ("ranker", "parameters/monotonic_cst", {"$array": ["arrays/0.npy"]}, "used twice"),
        ("ranker", "fitted/novelty", 1, r"knows nothing of \['novelty'\]"),
        ("ranker", "fitted/trees/depth", 2, "depth"),
        ("ranker", "fitted/rounds", 4, "do not make up the rounds"),
        ("ranker", "fitted/seed", "one", "In seed: Expected an integer"),
        ("ranker", "fitted/chosen_parameters/subsample", 7.0, "subsample must be"),
        ("ranker", "fitted/start_scores", np.array([np.nan]), "not finite"),
        ("ranker", "fitted/columns/all_numbers", True, "all_numbers"),
        ("ranker", "fitted/columns/categories", [["a"], []], "from 1 to 65535 labels"),
        ("ranker", "fitted/columns/names", list("aabcde"), "repeated"),
        ("boosting-classes", "fitted/classes", np.arange(4), "start scores"),
        ("boosting-classes", "fitted/trees_per_round", 1, "no tree for some output"),
        ("boosting-vectors", "fitted/outputs", 3, "start scores"),
        ("boosting-vectors", "fitted/exponentiates", True, "Only squared error"),
        ("boosting-quantiles", "fitted/quantiles", [0.5, 2.0], "quantiles"),
        ("tree-values", "fitted/outputs", 3, "every output"),
        ("tree-values", "fitted/outputs", 1, "votes"),
        ("forest-classes", "fitted/classes", np.arange(2), "class or output that the model lacks"),
        ("forest-classes", "fitted/template", UNFITTED, "template"),
        ("forest-values", "fitted/stages/0/members", 4, "stages"),
        ("forest-values", "fitted/stages/0/rows", 61, "rows' length"),
        ("forest-values", "fitted/stages/0/row_weights", np.zeros(60), "weight is out of range"),
        ("bagged-trees", "fitted/stages/0/columns_drawn", 7, "More columns"),
        ("bagged-boosting", "fitted/members/0", UNFITTED, "not fitted"),
        ("bagged-boosting", "fitted/classes", np.arange(3), "other classes"),
        ("adaboost-values", "fitted/member_weights", np.ones(2), "Not every member"),
        ("adaboost-values", "fitted/member_weights", np.zeros(3), "weight is out of range"),
    ],
)
def test_the_parts_of_a_model_must_agree(name, place, value, cause, opened, path):
    changed = opened(name)
    *keys, last = (int(key) if key.isdigit() else key for key in place.split("/"))
    holder = changed.state
    for key in keys:
        holder = holder[key]
    holder[last] = changed.entry_for(value) if isinstance(value, np.ndarray) else value
    refused(changed.write(path), cause)
    assert "this" not in sys.modules


def test_a_bagged_tree_is_not_handed_out_with_columns_that_it_did_not_draw(opened, path):
    changed = opened("bagged-trees")
    changed.fitted["stages"][0]["columns_drawn"] = 1
    with pytest.raises(gt.ModelFileError, match="did not draw"):
        gt.load(changed.write(path)).estimators_[0]

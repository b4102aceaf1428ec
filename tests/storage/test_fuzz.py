"""Changes files at random, gives them a valid checksum, and uses whatever loads. GPUTREES_FUZZ sets how many."""

import copy
import faulthandler
import os
import random
import sys
import warnings
from collections import Counter

import numpy as np
import pytest

import gputrees as gt
from gputrees.model import predictor
from gputrees.storage.values import TYPES
from tests.storage.files import Opened, sealed
from tests.storage.models import RECIPES, X, answers, fitted, train_on

CASES = int(os.environ.get("GPUTREES_FUZZ", 20))
NUMBERS = [-1, 0, 1, 2, 3, 5, 6, 64, 255, 2**16, 2**31, 2**63, -(2**63), 10**30, 0.5, 1e-320, 1e308, -1e308]
FLOATS = [*map(float, NUMBERS), 2.0**31 - 1, np.nan, np.inf, -np.inf]
OTHERS = [None, True, False, "", "auto", "number", "category", "empty", "date", [], {}, *RECIPES, *gt.__all__]
DTYPES = ["?", "u1", "i1", "i4", "i8", "u8", "f2", "f8", ">f8", "c16", "U3", "S2", "m8[s]"]


def places(holder):
    """Yield (container, key) for every value in a document."""
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, dict | list):
            yield from places(value)


def tagged(opened, tag):
    return [
        (holder, key) for holder, key in places(opened.document) if isinstance(holder[key], dict) and tag in holder[key]
    ]


def changed_array(array, rng):
    array = array.copy()
    if not len(array):
        return np.ones(rng.randrange(3))
    one, other = rng.randrange(len(array)), rng.randrange(len(array))
    match rng.randrange(7):
        case 0:
            array[[one, other]] = array[[other, one]]
        case 1:
            array = np.delete(array, one, axis=0) if rng.random() < 0.5 else np.insert(array, one, array[other], axis=0)
        case 2:
            array[[one, other]] = array[one] + 1, array[other] - 1
        case 3:
            array[one] = array[other]
        case 4:
            array[:] = np.array(rng.choice(FLOATS)).astype(array.dtype)
        case _:
            array[one] = np.array(rng.choice(FLOATS)).astype(array.dtype)
    return array


def change_nodes(opened, rng):
    holder, key = rng.choice(tagged(opened, "$packed"))
    holder[key] = opened.packed(changed_array(opened.unpacked(holder[key]), rng), key)


def change_array(opened, rng):
    found = tagged(opened, "$array")
    holder, key = rng.choice([own for own in found if isinstance(own[0], dict)] * 10 + found)
    array = opened.array(holder[key])
    ways = [lambda: array.astype(rng.choice(DTYPES)), lambda: array[None], lambda: array[:0], array.sum]
    holder[key] = opened.entry_for(rng.choice(ways)() if rng.random() < 0.3 else changed_array(array, rng))


def change_number(opened, rng):
    """A value of the same type gets past the first checks."""
    found = [(holder, key) for holder, key in places(opened.fitted) if isinstance(holder[key], int | float)]
    holder, key = rng.choice([own for own in found if isinstance(own[0], dict)])
    old = holder[key]
    holder[key] = not old if isinstance(old, bool) else rng.choice([old + 1, old - 1, 2 * old, rng.choice(NUMBERS)])


def change_structure(opened, rng):
    everywhere = list(places(opened.document))
    (holder, key), (donor, other) = rng.choice(everywhere), rng.choice(everywhere)
    match rng.randrange(5):
        case 0:
            del holder[key]
        case 1:
            holder[key] = copy.deepcopy(donor[other])
        case 2:
            holder[key] = {f"${rng.choice(list(TYPES))}": rng.choices(NUMBERS + OTHERS, k=rng.randrange(5))}
        case _:
            holder[key] = copy.copy(rng.choice(rng.choice([NUMBERS, OTHERS])))


def graft(opened, rng, donor):
    """Take a sound part from another model, so that only the agreement between parts is broken."""
    part = copy.deepcopy(donor.fitted[key := rng.choice(list(donor.fitted))])
    for holder, place in places([part]):
        if place == "$array":
            holder.update(opened.entry_for(donor.array(holder)))
    opened.fitted[key] = part
    if rng.random() < 0.2:
        opened.state["name"], opened.state["parameters"] = donor.state["name"], {}


def change_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 4])):
        # Half fall in the archive's directory, which no member's own checksum covers.
        at = rng.randrange(rng.choice([0, content.find(b"PK\1\2")]), len(content) - 8)
        content[at : at + rng.choice([1, 1, 1, 0, 9])] = rng.randbytes(1)
    return sealed(bytes(content))


def outcome_of(path, name):
    """A changed model may refuse the old columns or targets, but only with a ValueError."""
    try:
        model = gt.load(path)
    except gt.ModelFileError:
        return "refused"
    try:
        answers(model)
        answers(model, X[:1])
        if "warm_start" in model.get_params():
            answers(train_on(model, name))
    except ValueError as error:
        return f"loaded, then: {str(error)[:40]}"
    return "used"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    for name in RECIPES:
        fitted(name).save(folder / name)
    return folder


@pytest.mark.parametrize("name", RECIPES)
def test_a_changed_file_is_refused_or_is_safe_to_use(name, sound, path, monkeypatch):
    outcomes = Counter()
    for case in range(CASES):
        rng, opened = random.Random(f"{name} {case}"), Opened(sound / name)
        monkeypatch.setattr(
            predictor, "MOST_SET_WORDS", 2**24 if case % 3 else -1
        )  # large trees are laid out another way
        with warnings.catch_warnings(action="ignore"):
            if case % 10 == 0:
                path.write_bytes(change_bytes((sound / name).read_bytes(), rng))
            elif case % 10 == 1:
                graft(opened, rng, Opened(sound / rng.choice(list(RECIPES))))
                opened.write(path)
            else:
                rng.choice([change_nodes, change_nodes, change_array, change_number, change_structure])(opened, rng)
                opened.write(path)
            faulthandler.dump_traceback_later(400, exit=True, file=sys.__stderr__)
            try:
                outcomes[outcome_of(path, name)] += 1
            except Exception as error:
                error.add_note(f"case {case}: {path}")
                raise
            finally:
                faulthandler.cancel_dump_traceback_later()
    print(name, dict(outcomes))
    assert outcomes["used"]
    assert outcomes["refused"]

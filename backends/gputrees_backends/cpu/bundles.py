"""Joins features of few values into *bundles* with one code each, so that a row takes fewer additions.

A bundle's code has a digit for each member: that feature's code, less its lowest.
"""

from collections import deque
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from gputrees_backends.protocol import Array

MOST_CODES = 256
ROWS_PER_CODE = 32  # with fewer, taking a bundle's histogram apart would cost more than it saved
GLANCED_ROWS = 256
# The fields of a member.
MEMBER = 0
LOWEST = 1
DIGITS = 2  # the values that its digit takes
STEP = 3  # what one of them is worth; 1 in the last member
MEMBER_FIELDS = 4


class Bundled(NamedTuple):
    codes: Array  # (groups, rows, bundles in a group)
    members: Array
    starts: Array  # of each bundle's members, and their end


def unbundled(feature_count: int) -> tuple[Array, Array]:
    """Return `members` and `starts` with a bundle for each feature. Its DIGITS are 0, which stands for all its bins."""
    members = np.zeros((feature_count, MEMBER_FIELDS), np.int64)
    members[:, MEMBER], members[:, STEP] = np.arange(feature_count), 1
    return members, np.arange(feature_count + 1)


def bundle(by_column: Array) -> tuple[Array, Array]:
    """The feature of most values takes those of fewest, for as long as they fit."""
    (members, starts), most = unbundled(len(by_column)), min(MOST_CODES, by_column.shape[1] // ROWS_PER_CODE)
    few = np.flatnonzero(2 * np.ptp(by_column[:, :GLANCED_ROWS], axis=1).astype(int) < most) if most else ()
    if len(few) < 2:
        return members, starts
    for feature in few:
        members[feature, LOWEST] = lowest = int(by_column[feature].min())
        members[feature, DIGITS] = int(by_column[feature].max()) - lowest + 1
    waiting, bundles = deque(sorted(members[few].tolist(), key=itemgetter(DIGITS))), []
    while waiting:
        own = [waiting.pop()]
        while waiting and (step := own[0][STEP] * own[0][DIGITS]) * waiting[0][DIGITS] <= most:
            own.insert(0, [*waiting.popleft()[:STEP], step])
        bundles.append(own)
    bundles += np.delete(members, few, axis=0)[:, None].tolist()
    return np.concatenate(bundles), np.cumsum([0, *map(len, bundles)])

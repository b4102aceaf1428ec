"""Presents the slots of one or several outputs as scikit-learn does."""

from itertools import pairwise
from typing import Any

import numpy as np
from array_api_compat import array_namespace

from gputrees.data.outputs import Outputs
from gputrees.estimators.base import labels_beside
from gputrees_backends.protocol import Array, HostArray


def attributes_of(outputs: Outputs) -> dict[str, Any]:
    """As in scikit-learn, what belongs to each output is in a list only if there are several."""
    attributes: dict[str, Any] = {"n_outputs_": len(outputs.sizes)}
    if outputs.classes is not None:
        attributes |= {"classes_": listed_if_several(outputs.classes), "n_classes_": listed_if_several(outputs.sizes)}
    return attributes


def listed_if_several(items: list[Any]) -> Any:
    return items if len(items) > 1 else items[0]


def split_by_output(shares: Array, sizes: list[int]) -> list[Array]:
    return [shares[:, start:stop] for start, stop in pairwise(np.cumsum([0, *sizes]).tolist())]


def likeliest_labels(shares: list[Array], classes: list[HostArray], X: Any) -> Array:
    xp = array_namespace(*shares)
    best = [xp.argmax(own, axis=1) for own in shares]
    if len(classes) == 1:
        return labels_beside(classes[0], best[0], X)
    starts = np.cumsum([0, *map(len, classes)]).tolist()
    slots = xp.stack([start + own for start, own in zip(starts, best, strict=False)], axis=1)
    return labels_beside(np.concatenate(classes), slots, X)

"""What a user can tell the command. Nothing here is slow to import."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum


class Family(StrEnum):
    BOOSTING = "boosting"
    FOREST = "forest"
    EXTRA_TREES = "extra-trees"
    ADABOOST = "adaboost"
    TREE = "tree"
    C45 = "c45"
    ID3 = "id3"


class Task(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"


class Decimal(StrEnum):
    POINT = "point"
    COMMA = "comma"


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"
    YMD = "ymd"


@dataclass(frozen=True)
class Hints:
    """What the user has settled about a file."""

    delimiter: str | None = None
    encoding: str | None = None
    skip: int = 0
    header: bool = True
    pad: bool = False
    decimal: Decimal | None = None
    dates: DateOrder | None = None
    na: Sequence[str] | None = None
    fitted_on_commas: bool = False  # the model's own file had decimal commas, so a point is not taken for granted

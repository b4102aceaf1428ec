from functools import cache

import matplotlib
import pytest
from matplotlib import pyplot

import gputrees as gt
from tests.behaviour.tables import FRAME, FRAME_Y
from tests.support import ROOT

SAVED = sorted((ROOT / "tests/storage/format1").glob("*.gputrees"))
AWKWARD = {"mass [kg]": "$1_^{ or $2", "city": "<img src=x>&", "count": "a\x1b[31m\n\u202eb", "wait": "long " * 30}


@pytest.fixture(autouse=True)
def no_windows():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


@pytest.fixture(params=SAVED, ids=lambda path: path.stem)
def loaded(request):
    """A model of each family."""
    return gt.load(request.param)


@cache
def awkward_model():
    """Return a default fit on awkward names, and its X."""
    X, y = FRAME.rename(columns=AWKWARD), [["$0 to $_^9", "</td>\r"][flag] for flag in FRAME_Y]
    return gt.GradientBoostingClassifier(learning_rate=0.5, random_state=0).fit(X, y), X

import sys
import types

import numpy as np
import pytest

from gputrees import GradientBoostingRegressor
from gputrees.estimators import progress


def printed(capsys, verbose):
    GradientBoostingRegressor(n_estimators=7, verbose=verbose).fit(np.eye(3), [0, 1, 2])
    return "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("place", "long", "verbose", "shown"),
    [
        ("terminal", True, None, True),
        ("notebook", True, None, True),
        ("terminal", False, None, False),
        ("log", True, None, False),
        ("terminal", True, False, False),
        ("log", False, True, True),
    ],
)
def test_when_the_bar_shows(capsys, monkeypatch, place, long, verbose, shown):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0 if long else 1e6)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: place == "terminal")
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    text = printed(capsys, verbose)
    assert "7/7" in text if shown else text == ""

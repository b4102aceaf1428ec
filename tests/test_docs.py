"""Runs the code that users are shown: in the manual, in docstrings, and in examples/."""

import doctest
import re
import runpy

import matplotlib
import pytest
from matplotlib import pyplot

import gputrees
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def code_in(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    yield
    pyplot.close("all")


@pytest.mark.filterwarnings("ignore:::shap")
@pytest.mark.parametrize("page", list(filter(code_in, PAGES)), ids=lambda page: page.name)
def test_a_pages_code_runs(page):
    exec(compile("\n".join(code_in(page)), page.name, "exec"), {})


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda example: example.name)
def test_an_example_runs(example, monkeypatch):
    monkeypatch.setattr("sys.argv", [str(example)])
    runpy.run_path(str(example), run_name="__main__")


@pytest.mark.parametrize("name", [name for name in gputrees.__all__ if ">>>" in getattr(gputrees, name).__doc__])
def test_a_docstrings_example_gives_what_it_shows(name):
    example = doctest.DocTestParser().get_doctest(getattr(gputrees, name).__doc__, {}, name, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_table_for_newcomers_names_real_parameters():
    table = (ROOT / "docs/migrating.md").read_text(encoding="utf-8").split("## ")[1]
    known = gputrees.GradientBoostingRegressor().get_params() | gputrees.GradientBoostingClassifier().get_params()
    assert set() < set(re.findall(r"^\| `(\w+)`", table, re.MULTILINE)) <= known.keys()

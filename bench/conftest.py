import pytest

from bench import tables
from gputrees_backends.cuda import runtime

TABLES = ["10000x28", "1000000x28", "50000x500", "100000x54x7", "200000x90x0", "flights"]


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="cpu, cuda or cuda:N")


@pytest.fixture
def device(request):
    name = request.config.getoption("--device")
    if name != "cpu":
        runtime.open_gpu(None)  # predicting would otherwise fall back to the CPU unnoticed
    return name


@pytest.fixture(params=TABLES, scope="module")
def split(request):
    if not tables.is_available(request.param):
        pytest.skip("GPUTREES_DATA does not hold this table")
    return tables.load(request.param)

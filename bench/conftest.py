import pytest

from gputrees_backends.cuda import runtime


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="cpu, cuda or cuda:N")


@pytest.fixture
def device(request):
    name = request.config.getoption("--device")
    if name != "cpu":
        runtime.open_gpu(None)  # predicting would otherwise fall back to the CPU unnoticed
    return name

import pytest

from tests.export.runtimes import by_onnx, by_treelite


@pytest.fixture(params=[by_onnx, by_treelite], ids=["onnx", "treelite"])
def runtime(request):
    return request.param

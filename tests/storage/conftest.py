import pytest

import gputrees


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gputrees"


@pytest.fixture
def reloaded(path):
    def through_a_file(model):
        model.save(path)
        return gputrees.load(path)

    return through_a_file

from typing import NamedTuple

import pytest

from gputrees.cli.main import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def refusal(self):
        """Return the one line of an error."""
        assert self.status != 0
        (line,) = [line for line in self.err.splitlines() if line.startswith("Error: ")]
        assert self.err.endswith(line + "\n")
        return line


@pytest.fixture(autouse=True)
def empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command(capsys):
    """Runs the command in this process."""

    def run(words, *more):
        return Result(main([*words.split(), *map(str, more)]), *capsys.readouterr())

    return run

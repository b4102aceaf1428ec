"""`python -m gputrees` is the `gputrees` command."""

from gputrees.cli.main import run

if __name__ == "__main__":
    run()

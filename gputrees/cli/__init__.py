"""The `gputrees` command."""

"""The devices that gputrees runs on: `protocol` says what one supplies, `devices` chooses one."""

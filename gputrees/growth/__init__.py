"""The one grower, and the criteria and rules that steer it."""

"""DuckDB, kept from the network and from the user's folders."""

from functools import cache

import duckdb

SETTINGS = {"autoinstall_known_extensions": "false", "autoload_known_extensions": "false", "temp_directory": ""}


def connect(most_bytes: int | None = None) -> duckdb.DuckDBPyConnection:
    """DuckDB keeps all that it has read of a file until it reaches its limit on memory."""
    connection = _shared().cursor() if most_bytes is None else _database(memory_limit=f"{most_bytes}B")
    return connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")


def _database(**settings: str) -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={**SETTINGS, **settings})


_shared = cache(_database)

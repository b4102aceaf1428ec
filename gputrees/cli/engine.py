"""DuckDB, kept from the network and from the user's folders."""

from functools import cache

import duckdb

SETTINGS = {"autoinstall_known_extensions": "false", "autoload_known_extensions": "false", "temp_directory": ""}


@cache
def _database() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config=dict(SETTINGS))
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL enable_external_file_cache = false")
    return database


def connect() -> duckdb.DuckDBPyConnection:
    connection = _database().cursor()
    connection.execute("SET enable_progress_bar = false")
    return connection

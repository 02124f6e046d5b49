"""Building a store's tables, and bringing those of format 1 up to date.

Every table is made anew from schema.sql and filled with the columns that kept their names, so a
migrated store has exactly the schema of a new one. from_format_1.sql converts the rest.
"""

import json
import sqlite3
from importlib.resources import files

from napari_mrhcp.core.regions import Region, RegionSet, as_polygon

FORMAT_VERSION = 2
APPLICATION_ID = 0x4D524843  # "MRHC"


def create_tables(connection: sqlite3.Connection) -> None:
    _run(connection, "schema.sql")
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def migrate(connection: sqlite3.Connection) -> None:
    """Turn format 1 into the current format, inside the caller's transaction."""
    tables = names(connection, "table")
    for index in names(connection, "index"):
        connection.execute(f"DROP INDEX {index}")
    for table in tables:
        connection.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    create_tables(connection)
    for table in tables:
        if kept := _columns(connection, table) & _columns(connection, f"old_{table}"):
            columns = ", ".join(f'"{name}"' for name in kept)
            connection.execute(
                f"REPLACE INTO {table} ({columns}) SELECT {columns} FROM old_{table}"
            )
    connection.create_function("region_digest", 1, lambda text: _one_region(text).digest)
    connection.create_function("region_body", 1, lambda text: _one_region(text).packed)
    _run(connection, "from_format_1.sql")
    for table in tables:
        connection.execute(f"DROP TABLE old_{table}")


def names(connection: sqlite3.Connection, kind: str) -> list[str]:
    """The names of the store's own tables or indexes."""
    sql = "SELECT name FROM sqlite_schema WHERE type = ? AND name NOT GLOB 'sqlite_*'"
    return [name for (name,) in connection.execute(sql, [kind])]


def _one_region(corners: str | None) -> RegionSet:
    """Format 1 gave an image at most one region, as the JSON of a polygon's corners."""
    return RegionSet.of([Region(1, "Region 1", as_polygon(json.loads(corners)))] if corners else [])


def _columns(connection: sqlite3.Connection, table: str) -> set[str]:
    return {
        name for (name,) in connection.execute("SELECT name FROM pragma_table_info(?)", [table])
    }


def _run(connection: sqlite3.Connection, script: str) -> None:
    """Run a file statement by statement, since `executescript` would commit first."""
    statement = ""
    for line in files(__package__).joinpath(script).read_text(encoding="utf-8").splitlines(True):
        statement += line
        if sqlite3.complete_statement(statement):
            connection.execute(statement)
            statement = ""

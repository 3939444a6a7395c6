"""The service's SQLite file: the index of the streams, and the journal of their last bytes."""

import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

from subnyq.errors import SubnyqError
from subnyq.pipeline.model import Pipeline

NAME, VERSION = ".subnyq.sqlite", 1

SCHEMA = f"""
BEGIN;
CREATE TABLE service (id TEXT NOT NULL, client TEXT NOT NULL, sensing INTEGER);
CREATE TABLE studies (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    node TEXT NOT NULL,
    identity TEXT NOT NULL,  -- JSON: its serial number and sessions
    edition TEXT,            -- of the results that its alerts were last held to
    checked_s REAL NOT NULL DEFAULT 0,  -- and how far
    archive TEXT,            -- its folder, from when it is closed
    is_filed INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX studies_by_node ON studies (node);
CREATE TABLE alerts (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    study INTEGER NOT NULL REFERENCES studies,
    type TEXT NOT NULL,
    kind TEXT NOT NULL,
    status TEXT NOT NULL,
    start_s REAL NOT NULL,
    end_s REAL,
    start TEXT NOT NULL,
    end TEXT,
    confidence REAL,
    rate_bpm REAL
);
CREATE INDEX alerts_by_time ON alerts (study, start_s);
CREATE TABLE outbox (
    number INTEGER PRIMARY KEY AUTOINCREMENT, alert INTEGER, node TEXT, message TEXT,
    is_delivered INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE journal (
    number INTEGER PRIMARY KEY AUTOINCREMENT, study INTEGER, offset INTEGER, frames BLOB
);
INSERT INTO service VALUES (lower(hex(randomblob(4))), lower(hex(randomblob(8))), NULL);
PRAGMA user_version = {VERSION};
COMMIT;
"""


def connect(folder: Path, model: Pipeline) -> sqlite3.Connection:
    """A commit returns only when the disk has it."""
    with ExitStack() as stack:
        database = stack.enter_context(closing(sqlite3.connect(folder / NAME)))
        database.row_factory = sqlite3.Row
        try:
            _prepare(database, folder, model)
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError as error:
            raise SubnyqError(
                f"{folder / NAME}: is damaged ({error}); move it away, and start again"
            ) from error
        stack.pop_all()
    return database


def about(database: sqlite3.Connection) -> sqlite3.Row:
    """Return the service's `id`, which alerts show, and its `client` name at the broker."""
    row: sqlite3.Row = database.execute("SELECT * FROM service").fetchone()
    return row


def _prepare(database: sqlite3.Connection, folder: Path, model: Pipeline) -> None:
    database.execute("PRAGMA journal_mode = WAL")
    database.execute("PRAGMA synchronous = FULL")
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise SubnyqError(f"{folder}: a newer subnyq has served it; upgrade")
    if not version:
        database.executescript(SCHEMA)
    is_in_use = database.execute("SELECT 1 FROM studies WHERE NOT is_filed").fetchone()
    if is_in_use and about(database)["sensing"] != model.sensing_key:
        raise SubnyqError(
            f"{folder}: its open studies have other sensing than {model.recipe.name}; "
            "serve it with their model, or give another folder"
        )
    database.execute("UPDATE service SET sensing = ?", (model.sensing_key,))

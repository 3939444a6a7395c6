"""The service's SQLite file: the index of the streams, and the journal of their last bytes."""

import secrets
import sqlite3
from pathlib import Path

from subnyq.errors import SubnyqError

NAME, VERSION = ".subnyq.sqlite", 1

SCHEMA = f"""
BEGIN;
CREATE TABLE service (id TEXT NOT NULL);
CREATE TABLE studies (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    node TEXT NOT NULL,
    identity TEXT NOT NULL,  -- JSON: its serial number and sessions
    fault TEXT,              -- why nothing more is believed
    usable INTEGER,          -- and the bytes of its stream before that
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
INSERT INTO service VALUES ('{{id}}');
PRAGMA user_version = {VERSION};
COMMIT;
"""


def connect(folder: Path) -> sqlite3.Connection:
    """A commit returns only when the disk has it."""
    database = sqlite3.connect(folder / NAME)
    try:
        database.row_factory = sqlite3.Row
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = FULL")
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise SubnyqError(f"{folder}: a newer subnyq has served it; upgrade")
        if not version:
            database.executescript(SCHEMA.format(id=secrets.token_hex(4)))
    except BaseException:
        database.close()
        raise
    return database


def service_id(database: sqlite3.Connection) -> str:
    return str(database.execute("SELECT id FROM service").fetchone()[0])

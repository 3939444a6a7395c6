"""The index of all that was found. Each change to it leaves a message in an outbox."""

import json
import math
import sqlite3
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from subnyq.service.database import about
from subnyq.service.findings import EPISODE, LINK, Finding
from subnyq.service.outbox import Outbox

RAISED, ENDED, WITHDRAWN = "raised", "ended", "withdrawn"

SAME_S = 1e-3


class Subject(NamedTuple):
    """Whom an alert is about."""

    study: int
    node: str
    clock: Callable[[float], datetime]


class Alerts:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._service = database, about(database)["id"]
        self.outbox = Outbox(database)

    def note(self, subject: Subject, found: Finding) -> None:
        """Take what a live gateway says, which it may repeat after a restart."""
        row = self._database.execute(
            "SELECT * FROM alerts WHERE study = ? AND start_s = ? AND type = ? AND kind = ? "
            "ORDER BY number DESC",
            (subject.study, found.start_s, found.type, found.kind),
        ).fetchone()
        if row is None and found.type == EPISODE:  # a new model's gateway joins it late
            for earlier in self.ongoing(subject.study):
                if earlier[:2] == found[:2] and earlier.start_s < found.start_s:
                    self.note(subject, found._replace(start_s=earlier.start_s))
                    return
        if row is None or (found.type == LINK and row["status"] != RAISED):
            self._write(subject, found)
        elif row["status"] == RAISED and found.end_s is not None:
            self._write(subject, found, row)

    def reconcile(
        self, subject: Subject, final: Sequence[Finding], since_s: float, until_s: float
    ) -> None:
        """Make the index agree with a result, in the time between which that is final."""
        rows = self._database.execute(
            "SELECT * FROM alerts WHERE study = ? AND type != ? AND start_s < ? "
            "AND coalesce(end_s >= ?, 1) ORDER BY status = ?, start_s",
            (subject.study, LINK, until_s, since_s, WITHDRAWN),
        )
        left = {row["number"]: row for row in rows}
        exact = {_finding(row)[:3]: number for number, row in reversed(left.items())}
        matched = [left.pop(exact.get(found[:3]), None) for found in final]
        for found, same in zip(final, matched, strict=True):
            near = (number for number, own in left.items() if found.overlaps(_finding(own)))
            row = same or left.pop(next(near, None), None)
            if row is None or not _agrees(row, found):
                self._write(subject, found, row)
        for row in left.values():
            if row["status"] != WITHDRAWN:
                self._write(subject, _finding(row), row, WITHDRAWN)

    def ongoing(self, study: int) -> list[Finding]:
        rows = self._database.execute(
            "SELECT * FROM alerts WHERE study = ? AND status = ?", (study, RAISED)
        )
        return list(map(_finding, rows))

    def latest(self, study: int, since_s: float) -> list[Finding]:
        rows = self._database.execute(
            "SELECT * FROM alerts WHERE study = ? AND type != ? AND status != ? "
            "AND coalesce(end_s >= ?, 1) ORDER BY start_s DESC",
            (study, LINK, WITHDRAWN, since_s),
        )
        return list(map(_finding, rows))

    def _write(
        self, subject: Subject, found: Finding, row: sqlite3.Row | None = None, status: str = ""
    ) -> None:
        def clock(name: str, time_s: float | None) -> str | None:
            if row and row[f"{name}_s"] == time_s:
                return row[name] and str(row[name])
            if time_s is None:
                return None
            return subject.clock(time_s).isoformat(timespec="milliseconds")

        facts: dict[str, Any] = {
            "type": found.type,
            "kind": found.kind,
            "status": status or (RAISED if found.end_s is None else ENDED),
            "start": clock("start", found.start_s),
            "end": clock("end", found.end_s),
            **found._asdict(),
        }
        number = self._database.execute(
            f"REPLACE INTO alerts (number, study, {', '.join(facts)}) "
            f"VALUES (?, ?{', ?' * len(facts)})",
            (row and row["number"], subject.study, *facts.values()),
        ).lastrowid
        message = {"id": f"{self._service}-{number}", "node": subject.node, "study": subject.study}
        self.outbox.add(number or 0, subject.node, json.dumps(message | facts))


def _finding(row: sqlite3.Row) -> Finding:
    return Finding(*(row[name] for name in Finding._fields))


def _agrees(row: sqlite3.Row, found: Finding) -> bool:
    """The live gateway is ahead of the result, so it may know an end that the result doesn't."""
    end_s = math.inf if row["end_s"] is None else row["end_s"]
    same_end = found.end_s is None or abs(end_s - found.end_s) < SAME_S
    return bool(row["status"] != WITHDRAWN and row["start_s"] == found.start_s and same_end)

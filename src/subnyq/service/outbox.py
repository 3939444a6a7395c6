"""Alerts on their way to the broker. They stay a while longer, as it may die with them."""

import sqlite3
from collections.abc import Sequence

KEPT_S = 120
"""A delivered alert is kept at least so long."""

REPEAT_AFTER_S = 10
"""By then, those who listen have joined the broker again too."""


class Outbox:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._posted = database, 0
        self._repeat_at: float | None = None
        self._purged_at, self._old = 0.0, 0

    def add(self, alert: int, node: str, message: str) -> None:
        self._database.execute(
            "INSERT INTO outbox (alert, node, message) VALUES (?, ?, ?)", (alert, node, message)
        )

    def unposted(self, most: int) -> list[sqlite3.Row]:
        """Return what is to be published. Commit first, or an id might be used again."""
        rows = self._database.execute(
            "SELECT number, node, message FROM outbox "
            "WHERE number > ? AND NOT is_delivered LIMIT ?",
            (self._posted, most),
        ).fetchall()
        self._posted = rows[-1]["number"] if rows else self._posted
        return rows

    def delivered(self, numbers: Sequence[int]) -> None:
        if numbers:
            marking = "UPDATE outbox SET is_delivered = 1 WHERE number = ?"
            self._database.executemany(marking, zip(numbers))

    def joined(self, now: float) -> None:
        self._repeat_at = now + REPEAT_AFTER_S

    def tick(self, now: float) -> None:
        if self._repeat_at is None and now - self._purged_at > KEPT_S:
            self._purge(self._old)
            self._purged_at, self._old = now, self._posted
        elif self._repeat_at is not None and now >= self._repeat_at:
            last = self._database.execute("SELECT max(number) FROM outbox").fetchone()[0] or 0
            self._database.execute(
                "INSERT INTO outbox (alert, node, message) SELECT alert, node, message FROM outbox "
                "WHERE is_delivered AND number IN (SELECT max(number) FROM outbox GROUP BY alert)"
            )
            self._purge(last)
            self._repeat_at = None

    def _purge(self, last: int) -> None:
        self._database.execute("DELETE FROM outbox WHERE is_delivered AND number <= ?", (last,))

"""One patient's time on a node."""

from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from subnyq.io.spans import BRADYCARDIA, MARKED, PAUSE, TACHYCARDIA, UNREADABLE, VENTRICULAR
from subnyq.results.result import STREAM
from subnyq.service.findings import EPISODE, Finding
from subnyq.service.live import Live

RECENT_S = 3600
"""So long, a finding stays on the ward page."""

URGENCY = (
    VENTRICULAR,
    PAUSE,
    "fault",
    "silent",
    BRADYCARDIA,
    TACHYCARDIA,
    EPISODE,
    MARKED,
    UNREADABLE,
)
"""The most urgent first."""


@dataclass
class Results:
    """How a study's folder stands."""

    size: int = -1  # the bytes of the stream that it is of
    written_at: float = 0.0  # on the ward's clock
    rests_until: float = 0.0
    has_report: bool = False
    error: str = ""
    unapplied: str = ""  # why its corrections are
    edition: str | None = None  # that the alerts were last held to
    checked_s: float = 0.0  # and how far
    callers: list[Future[Path]] = field(default_factory=list)  # who wait for it


@dataclass(eq=False)
class Study:
    number: int
    node: str
    folder: Path
    size: int = 0  # the bytes of its stream that may be used
    fault: str = ""  # why no more may
    archive: Path | None = None  # where it goes, once it is closed
    heard: float = 0.0  # the time of day of its last message
    sensed_at: float = 0.0  # that of its last new window, on the ward's clock
    live: Live | None = None  # while it may have something to do
    latest: bytes = b""  # the end of its stream, if that is all that `live` lacks
    receipts: list[bytes] = field(default_factory=list)  # that follow the answer
    waiting_since: float | None = None
    silence: Finding | None = None
    is_given_up: bool = False  # silent for longer than the node keeps its windows
    had_fault: Finding | None = None  # its alert, which outlasts a restart
    has_ended: bool = False
    status: dict[str, Any] = field(default_factory=dict)
    recent: list[Finding] = field(default_factory=list)
    results: Results = field(default_factory=Results)

    @cached_property
    def stream(self) -> Path:
        return self.folder / STREAM

    @property
    def taken(self) -> int:
        """The bytes that the live gateway has not objected to."""
        return min(self.live.offset, self.size) if self.live else self.size

    @property
    def is_complete(self) -> bool:
        """Whether its folder has all that is known, and a report."""
        return self.results.has_report and self.results.size == self.taken

    @property
    def link(self) -> str:
        if self.archive or self.fault:
            return "closing" if self.archive else "fault"
        return "ended" if self.has_ended else "silent" if self.silence else "live"

    def describe(self, flagged: bool, now: float) -> dict[str, Any]:
        """Return its row of the ward page. `flagged` says whether episodes are bad news."""
        status, latest = self.status, dict[str, Finding]()
        for found in self.recent:
            latest.setdefault(found.kind, found)
        time_s = status.get("time_s", 0) + max(0, now - self.heard)
        shown = [
            found
            for found in latest.values()
            if (flagged or found.type != EPISODE) and time_s - (found.end_s or time_s) < RECENT_S
        ]
        link = self.link
        label = status.get("label") if link == "live" else None
        concerns = [(True, link), (True, label)] + [
            (found.end_s is None or found.kind in URGENCY[:2], _concern(found)) for found in shown
        ]
        ranks = [
            URGENCY.index(concern) + len(URGENCY) * (not is_pressing)
            for is_pressing, concern in concerns
            if concern in URGENCY
        ]
        rank = min(ranks, default=2 * len(URGENCY) + self.has_ended)
        return {
            "node": self.node,
            "study": self.number,
            "folder": quote(self.folder.name),
            "rank": rank,
            "urgency": "urgent" if rank < 2 else "watch" if rank < len(URGENCY) else None,
            "link": link,
            "lost_frames": status.get("lost", 0),
            "heard": self.heard,
            "label": label or None,
            "reason": (label and status["reason"]) or None,
            "rate_bpm": status["rate_bpm"] if label else None,
            "findings": [
                {"kind": found.kind, "ago_s": found.end_s and round(time_s - found.end_s)}
                for found in sorted(shown, key=lambda found: URGENCY.index(_concern(found)))
            ],
            "problem": self.fault or self.results.error or self.results.unapplied or None,
        }


def _concern(found: Finding) -> str:
    return EPISODE if found.type == EPISODE else found.kind

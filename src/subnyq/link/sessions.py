"""Tells a node that has restarted from a second node on the same link.

After a restart the old session falls silent, once its backlog is sent. If it goes on beside the
new one for longer, there are two nodes.
"""

import math
import zlib
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from subnyq.errors import SubnyqError
from subnyq.link.frames import END, FINER, HEADER_EVERY, LIVE, Frame, Header, LinkFaults
from subnyq.link.reader import Item

LONGEST_GAP_S = 31 * 86_400

RECENT = 8
"""Sessions whose late frames a live gateway still knows as such."""

MOST_WAITING = 4096
"""Frames that are held for a session that is not yet believed."""

FIRST_MARKS, LATEST_MARKS = 64, 128
"""What is remembered of frames, to notice a session's number being used twice."""

TWO_NODES = "frames of a second node are mixed in; give each node its own file, id or gateway"
REUSED = (
    "two recordings share one session number; give each node its serial number, and each start "
    "its own boot count"
)


class Timing(NamedTuple):
    report: int  # windows
    keep: int
    window_s: float

    @property
    def reordering(self) -> int:
        """The windows by which any link may put frames out of order."""
        return max(4 * self.report, 16)


@dataclass
class Session:
    number: int
    header: Header | None = None
    clock: int = 0  # the windows that it has reported
    is_overtaken: bool = False  # a newer session has shown
    overlap: int = 0  # the windows that it has reported since
    frames: list[Frame] = field(default_factory=list)  # that wait to be used

    @property
    def start(self) -> datetime | None:
        return self.header.start if self.header else None

    @property
    def serial(self) -> int:
        return self.header.serial if self.header else 0

    @property
    def is_stray(self) -> bool:
        return not self.header and len(self.frames) < 2

    def note(self, item: Item) -> bool:
        """Keep a header or move the clock, and say whether it moved."""
        if isinstance(item, Header):
            if self.header not in (None, item):
                raise SubnyqError(REUSED)
            self.header = item
        elif item.kind == LIVE and item.first + item.windows > self.clock:
            self.clock = item.first + item.windows
            self.overlap += item.windows if self.is_overtaken else 0
            return True
        return False

    def is_other(self, item: Item) -> bool:
        """Say whether a later session has drawn this one's number by chance."""
        return self.is_overtaken and isinstance(item, Header) and self.header not in (None, item)

    def ends_before(self, other: Session, timing: Timing) -> bool:
        """Say whether the start times show that."""
        apart_s = seconds_between(self.start, other.start)
        return apart_s is not None and (self.clock - 1) * timing.window_s <= apart_s

    def shares_a_node_with(self, other: Session) -> bool:
        return self.serial == other.serial != 0


def seconds_between(first: datetime | None, second: datetime | None) -> float | None:
    """Return None unless both times are known, and near enough to be of one clock."""
    if not (first and second) or (first.tzinfo is None) != (second.tzinfo is None):
        return None
    seconds = (second - first).total_seconds()
    return seconds if abs(seconds) < 12 * LONGEST_GAP_S else None


@dataclass
class SessionsState:
    past: list[Session] = field(default_factory=list)  # the oldest first
    current: Session | None = None
    candidate: Session | None = None  # newer than the current one, and not yet believed
    waited: int = 0  # the candidate's windows since the current one last went on
    marks: dict[int, int] = field(default_factory=dict)


class Sessions:
    """Follows a live link. It passes on one session's frames at a time, after its `Session`."""

    def __init__(self, state: SessionsState, faults: LinkFaults, timing: Timing) -> None:
        self._state, self._faults, self._timing = state, faults, timing

    def is_nameless(self, number: int) -> bool:
        """Say whether this is a session in use whose header has not come."""
        for session in (self._state.current, self._state.candidate):
            if session and session.number == number:
                return not session.header
        return False

    def take(self, item: Item) -> list[Session | Item]:
        """Raise SubnyqError if the link has two nodes."""
        state = self._state
        if state.current and item.session == state.current.number:
            return self._take_current(state.current, item)
        for session in state.past:
            if item.session == session.number and not session.is_other(item):
                self._faults.late += 1
                session.note(item)
                self._check_overlap(session, state.current)
                return []
        passed = [] if state.candidate and item.session == state.candidate.number else self.flush()
        return [*passed, *self._take_candidate(item)]

    def flush(self) -> list[Session | Item]:
        """Believe the candidate, unless it is one stray frame beside another session."""
        state = self._state
        session, state.candidate, state.waited = state.candidate, None, 0
        if session is None:
            return []
        if session.is_stray:
            self._faults.foreign += len(session.frames)
            self._go_on()
            return []
        if state.current:
            self._close(state.current)
        state.current, state.marks = session, {}
        frames, session.frames = session.frames, []
        return [session, *filter(self._is_new, frames)]

    def _take_current(self, current: Session, item: Item) -> list[Session | Item]:
        state = self._state
        went_on = current.note(item)
        if isinstance(item, Header):
            _check_serials([*state.past[-1:], current, *filter(None, [state.candidate])])
        if went_on and state.candidate:
            state.waited = 0
            self._doubt(state.candidate, current)
        return [item] if self._is_new(item) else []

    def _doubt(self, candidate: Session, current: Session) -> None:
        """Drop the candidate, or refuse the link, once the current session has long gone on."""
        if current.overlap <= self._timing.reordering:
            return
        if candidate.is_stray:
            self.flush()
        elif self._seems_older(candidate, current):
            self._faults.late += len(candidate.frames)
            self._state.candidate, candidate.frames = None, []
            self._close(candidate)
            self._go_on()
        else:
            self._check_overlap(current, candidate)

    def _take_candidate(self, item: Item) -> list[Session | Item]:
        state, current = self._state, self._state.current
        candidate = state.candidate = state.candidate or Session(item.session)
        went_on = candidate.note(item)
        if isinstance(item, Frame):
            candidate.frames.append(item)
            state.waited += item.windows if went_on else 0
        if current is None:
            return [] if candidate.is_stray else self.flush()
        current.is_overtaken = True
        _check_serials([current, candidate])
        is_due = not candidate.is_stray and state.waited >= self._patience(candidate, current)
        return self.flush() if is_due or len(candidate.frames) >= MOST_WAITING else []

    def _patience(self, candidate: Session, current: Session) -> int:
        """Return how many of its windows show that the candidate has taken over."""
        timing = self._timing
        if self._seems_older(candidate, current):  # a backlog, unless a clock was set back
            return timing.keep + timing.reordering
        if not candidate.header and (current.serial or current.start):
            return max(min(timing.keep, HEADER_EVERY), timing.reordering)
        return timing.reordering // 2

    def _seems_older(self, session: Session, other: Session) -> bool:
        if session.start and other.start:
            return session.ends_before(other, self._timing)
        if not (session.header and other.header and session.shares_a_node_with(other)):
            return False
        return 0 < other.header.boot - session.header.boot <= RECENT

    def _check_overlap(self, old: Session, new: Session | None) -> None:
        if new and old.overlap > _longest_overlap(old, new, self._timing, self._timing.keep):
            raise SubnyqError(TWO_NODES)

    def _close(self, session: Session) -> None:
        session.is_overtaken = True
        others = [each for each in self._state.past if each.number != session.number]
        self._state.past = [*others, session][-RECENT:]

    def _go_on(self) -> None:
        if current := self._state.current:
            current.is_overtaken, current.overlap = False, 0

    def _is_new(self, item: Item) -> bool:
        """A node sends a window at one level, and the same windows as the same bytes."""
        if isinstance(item, Header) or item.kind >= END:
            return True
        kind, _, level, first, windows, base, payload, _ = item
        marks, checksum = self._state.marks, zlib.crc32(payload)
        shape = first << 24 | windows << 16 | level << 8 | base & 255
        is_new = shape not in marks
        is_alike = marks.setdefault(shape, checksum) == checksum
        if not is_alike or (kind == LIVE and marks.setdefault(~first, level) != level):
            raise SubnyqError(REUSED)
        self._faults.repeated += not is_new
        if len(marks) > FIRST_MARKS + 2 * LATEST_MARKS:
            for old in list(marks)[FIRST_MARKS:-LATEST_MARKS]:
                del marks[old]
        return is_new

    def in_order(self, items: list[Item]) -> list[Session | Item]:
        """Return what `take` would pass on of a stored stream, had its frames come in order."""
        sessions, timing = _gather(items), self._timing
        if not all(session.is_stray for session in sessions):
            self._faults.foreign += sum(len(each.frames) for each in sessions if each.is_stray)
        if len(believed := [each for each in sessions if not each.is_stray]) < len(sessions):
            numbers = {each.number for each in believed or sessions[:1]}
            sessions = _gather([item for item in items if item.session in numbers])
        _check_serials(sessions)
        dated = sorted(sessions, key=lambda each: (each.start or datetime.min).replace(tzinfo=None))
        if all(old.ends_before(new, timing) for old, new in pairwise(dated)):
            sessions = dated
        for old, new in pairwise(sessions):
            if old.overlap > _longest_overlap(old, new, timing, math.inf):
                raise SubnyqError(TWO_NODES)
        ordered: list[Session | Item] = []
        for session in sessions:
            self._state.marks = {}
            frames, session.frames = sorted(session.frames, key=_place), []
            ordered += [session, *filter(self._is_new, frames)]
        return ordered


def _gather(items: list[Item]) -> list[Session]:
    """Return the sessions with their frames, in the order in which they first show."""
    sessions: list[Session] = []
    latest: dict[int, Session] = {}
    for item in items:
        session = latest.get(item.session)
        if session is None or session.is_other(item):
            for before in sessions[-1:]:
                before.is_overtaken = True
            session = latest[item.session] = Session(item.session)
            sessions.append(session)
        session.note(item)
        if isinstance(item, Frame):
            session.frames.append(item)
    return sessions


def _longest_overlap(old: Session, new: Session, timing: Timing, backlog: float) -> float:
    """Return how many windows of an old session one node may send after starting a new one."""
    if old.start and new.start:
        return math.inf if old.ends_before(new, timing) else timing.reordering
    return timing.reordering + (backlog if old.shares_a_node_with(new) else 0)


def _check_serials(sessions: list[Session]) -> None:
    if len({session.serial for session in sessions} - {0}) > 1:
        raise SubnyqError(TWO_NODES)


def _place(frame: Frame) -> tuple[int, int]:
    """Refinement follows the last of its windows, and a coarser base comes first."""
    return frame.first + (frame.windows - 1 if frame.kind == FINER else 0), frame.base

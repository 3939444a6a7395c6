"""Tells a node that has restarted from a second node on the same link.

After a restart the old session falls silent. If it goes on beside the new one, there are two nodes.
"""

import zlib
from dataclasses import dataclass, field

from subnyq.errors import SubnyqError
from subnyq.link.frames import END, FINER, LIVE, Frame, Header, LinkFaults
from subnyq.link.reader import Item

RECENT = 4
"""Sessions whose late frames are still known as such."""

FIRST_FRAMES, LATEST_FRAMES = 32, 64
"""Frames that are remembered, to notice a session's number being used twice."""

TWO_NODES = "frames of a second node are mixed in; give each node its own file or gateway"
REUSED = (
    "two recordings share one session number; give each node its serial number, and each start "
    "its own boot count"
)


@dataclass
class Session:
    number: int
    header: Header | None = None
    clock: int = 0  # the windows that it has reported
    overlap: int = 0  # by which that has grown since a newer session showed
    is_overtaken: bool = False
    frames: list[Frame] = field(default_factory=list)  # that wait to be used

    def is_same_node(self, other: "Session") -> bool | None:
        """Return None unless both have named their node."""
        serials = {each.header.serial if each.header else 0 for each in (self, other)}
        return None if 0 in serials else len(serials) == 1


@dataclass
class SessionsState:
    recent: list[Session] = field(default_factory=list)  # the oldest first
    waiting: bool = False  # the newest is not yet believed
    waited: int = 0  # its windows since the one before it last went on
    checksums: dict[int, int] = field(default_factory=dict)


class Sessions:
    """Passes on one session's frames at a time, each session announced by its `Session`."""

    def __init__(self, state: SessionsState, faults: LinkFaults, report: int) -> None:
        self._state, self._faults = state, faults
        self._tolerance = _tolerance(report)

    @property
    def current(self) -> Session | None:
        state = self._state
        return state.recent[-1 - state.waiting] if state.recent else None

    def is_nameless(self, number: int) -> bool:
        """Say whether this is a session in use whose header has not come."""
        state = self._state
        session = _find(state.recent[-2:], number) if state.waiting else state.recent[-1]
        return session is not None and session.number == number and not session.header

    def take(self, item: Item) -> list[Session | Item]:
        """Raise SubnyqError if the link has two nodes."""
        state = self._state
        session = _find(state.recent, item.session)
        if session and not state.waiting and session is state.recent[-1]:
            _note(state.recent, session, item)
            return [item] if self._is_new(item) else []
        passed: list[Session | Item] = []
        if session is None:
            passed += self.flush()
            session = _open(state.recent, item.session)
            del state.recent[:-RECENT]
            state.waiting, state.waited = len(state.recent) > 1, 0
            passed += [] if state.waiting else [session]
        went_on = _note(state.recent, session, item)
        if session.overlap > self._tolerance:
            self._settle_overlap(session)
        if session is self.current:
            state.waited *= not went_on
            return [*passed, item] if self._is_new(item) else passed
        if not (state.waiting and session is state.recent[-1]):
            self._faults.late += 1
        elif isinstance(item, Frame):
            session.frames.append(item)
            state.waited += item.windows * went_on
            if 2 * state.waited >= self._tolerance or len(session.frames) > LATEST_FRAMES:
                passed += self.flush()
        return passed

    def flush(self) -> list[Session | Item]:
        """Believe the session that waits, if one does."""
        state = self._state
        if not state.waiting:
            return []
        session, state.waiting = state.recent[-1], False
        state.checksums.clear()
        frames, session.frames = session.frames, []
        return [session, *filter(self._is_new, frames)]

    def _settle_overlap(self, session: Session) -> None:
        state = self._state
        if state.waiting and session is self.current and len(state.recent[-1].frames) < 2:
            state.recent.pop()  # a stray frame
            state.waiting, session.is_overtaken, session.overlap = False, False, 0
            self._faults.foreign += 1
        elif not session.is_same_node(state.recent[-1]):
            raise SubnyqError(TWO_NODES)

    def _is_new(self, item: Item) -> bool:
        if isinstance(item, Header) or item.kind >= END:
            return True
        _, _, level, first, windows, base, payload = item
        checksums, checksum = self._state.checksums, zlib.crc32(payload)
        name = first << 24 | windows << 16 | level << 8 | base & 255
        if name in checksums:
            if checksums[name] != checksum:
                raise SubnyqError(REUSED)
            self._faults.repeated += 1
            return False
        checksums[name] = checksum
        if len(checksums) > FIRST_FRAMES + 2 * LATEST_FRAMES:
            for old in list(checksums)[FIRST_FRAMES:-LATEST_FRAMES]:
                del checksums[old]
        return True


def in_order(items: list[Item], report: int) -> list[Item]:
    """Sort a stored stream: session by session, each with its header first, and then by time."""
    sessions: list[Session] = []
    session, recent = Session(-1), sessions
    for item in items:
        if item.session != session.number:
            recent = sessions[-RECENT:]
            session = _find(recent, item.session) or _open(sessions, item.session)
        _note(recent, session, item)
        if isinstance(item, Frame):
            session.frames.append(item)
    ordered: list[Item] = []
    for session, after in zip(sessions, [*sessions[1:], None], strict=False):
        if after and session.overlap > _tolerance(report) and not session.is_same_node(after):
            raise SubnyqError(TWO_NODES)
        ordered += [session.header] if session.header else []
        ordered += sorted(session.frames, key=_place)
    return ordered


def _tolerance(report: int) -> int:
    """Return how many windows of an old session may trail behind the start of a new one."""
    return max(4 * report, 16)


def _place(frame: Frame) -> int:
    """Refinement follows the last of its windows, and a coarser base comes first."""
    if frame.kind == FINER:
        return (frame.first + frame.windows - 1) << 8 | 1 + frame.base & 127
    return frame.first << 8


def _find(sessions: list[Session], number: int) -> Session | None:
    for session in reversed(sessions):
        if session.number == number:
            return session
    return None


def _open(sessions: list[Session], number: int) -> Session:
    if sessions:
        sessions[-1].is_overtaken = True
    sessions.append(Session(number))
    return sessions[-1]


def _note(recent: list[Session], session: Session, item: Item) -> bool:
    """Keep a header or move the clock, and say whether it moved."""
    if isinstance(item, Header):
        if session.header not in (None, item):
            raise SubnyqError(REUSED)
        session.header = item
        if any(session.is_same_node(other) is False for other in recent):
            raise SubnyqError(TWO_NODES)
        return False
    if item.kind != LIVE or item.first + item.windows <= session.clock:
        return False
    session.clock = item.first + item.windows
    session.overlap += item.windows * session.is_overtaken
    return True

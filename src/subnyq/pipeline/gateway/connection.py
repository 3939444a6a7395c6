"""The gateway's end of a link: whose frames these are, and where they lie in time.

What goes wrong is noted, and never raised.
"""

import math

from subnyq.errors import SubnyqError
from subnyq.link.frames import (
    HEADER,
    LARGEST_FRAME,
    LIVE,
    MOST_WINDOWS,
    REQUEST,
    Frame,
    Header,
    write_frame,
)
from subnyq.link.reader import FrameReader, Item
from subnyq.link.sessions import Session, Sessions
from subnyq.pipeline.gateway.state import LinkState, Segment
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.tables import BRIDGED_S, Trouble

LONGEST_GAP_S = 31 * 86_400

UNKNOWN_GAP_S = 1.5 * BRIDGED_S
"""What stands for a gap of unknown length. No episode runs on through it."""

SILENT_REPORTS = 3
"""A node that has missed so many reports is silent."""


def largest_frame(model: Pipeline) -> int:
    return LARGEST_FRAME + model.sensor.coder.longest


class Connection:
    def __init__(self, model: Pipeline, state: LinkState) -> None:
        self.troubles: list[Trouble] = []
        self._model, self._state, self._key = model, state, model.sensing_key
        self._link, self._window_s = model.recipe.link, model.recipe.signal.window_s
        self._reader = FrameReader(self._key, largest_frame(model), state.reader)
        self._sessions = Sessions(state.sessions, state.reader.faults, self._link.report_every)
        self._nameless: dict[int, None] = {}  # sessions to be asked for their header

    def read(self, data: bytes, *, last: bool = False) -> list[Item]:
        """Return what these bytes complete. Pass each to `sort`."""
        self._state.bytes_up += len(data)
        items = self._reader.read(data, last=last)
        if self._reader.refusal:
            self.refuse("header", self._reader.refusal)
        return items

    def sort(self, item: Item) -> list[Session | Item]:
        """Return what can now be used. Pass each to `open`, `name` or `place`, by its type."""
        state, sessions = self._state, self._sessions
        if isinstance(item, Header) and item.key != self._key:
            self.refuse(
                "header",
                f"the stream was made for the sensing of {item.model} ({item.key:08x}), and "
                f"{self._model.recipe.name} has another ({self._key:08x}); "
                "run it with a model of the same sensor and signal",
            )
        if state.refused:  # the first node's time still passes
            is_own = bool(state.segments) and item.session == state.segments[-1].session
            return [item] if is_own and isinstance(item, Frame) else []
        if isinstance(item, Frame) and item.kind == REQUEST:
            return []
        state.heard = True
        try:
            passed = sessions.take(item)
        except SubnyqError as error:
            state.reader.faults.foreign += 1
            self.refuse("foreign", str(error))
            return []
        if isinstance(item, Frame) and item.kind == LIVE and sessions.is_nameless(item.session):
            self._nameless[item.session] = None
        return passed

    def flush(self) -> list[Session | Item]:
        """Return what waited for the session before it to fall silent."""
        try:
            return [] if self._state.refused else self._sessions.flush()
        except SubnyqError as error:
            self.refuse("foreign", str(error))
            return []

    def open(self, session: Session) -> None:
        """Start a segment: where the headers' times say, or else after a gap that marks it."""
        state, first, is_timed = self._state, 0, True
        if state.segments:
            first = self._windows_until(session.header)
            is_timed = first >= state.clock - 1
            gap = 1 if is_timed else math.ceil(UNKNOWN_GAP_S / self._window_s)
            first = max(first, state.clock + gap)
            message = "the node restarted" + " after a gap of unknown length" * (not is_timed)
            self.troubles.append(Trouble("restart", state.clock * self._window_s, message))
        segment = Segment(session.number, first, state.clock, is_timed, state.bytes_down)
        state.segments.append(segment)
        if session.header:
            self.name(session.header)

    def name(self, header: Header) -> None:
        state, signal = self._state, self._model.recipe.signal
        state.segments[-1].header = header
        state.channels = header.channels & (1 << len(signal.channels)) - 1

    def place(self, frame: Frame) -> Frame | None:
        """Move a frame to the recording's time axis."""
        state = self._state
        if offset := state.segments[-1].first:
            frame = frame._replace(first=frame.first + offset)
        if (frame.first - state.clock) * self._window_s <= LONGEST_GAP_S:
            return frame
        self.refuse("gap", "the stream has a gap longer than the limit of 31 days")
        return None

    def send(self, requests: list[Frame]) -> bytes:
        """Address requests whose windows are on the recording's axis, and ask for lost headers."""
        state = self._state
        if not (requests or self._nameless) or state.refused or not state.segments:
            return b""
        segment, frames = state.segments[-1], []
        for session in self._nameless:
            frames.append(Frame(REQUEST, session, base=HEADER))
        for _, _, level, first, windows, base, _ in requests:
            for done in range(0, windows or 1, MOST_WINDOWS):
                own = first + done - segment.first if windows else 0
                count = min(windows - done, MOST_WINDOWS)
                frames.append(Frame(REQUEST, segment.session, level, own, count, base))
        reply = b"".join(
            write_frame(frame._replace(payload=bytes([number % 256])), self._key)
            for number, frame in enumerate(frames, state.requests)
        )
        self._nameless.clear()
        state.requests += len(frames)
        state.bytes_down += len(reply)
        return reply

    def tick(self, now: float) -> bool:
        """Note a node gone silent or back. Say whether it is time to ask it for what is missing."""
        state, time_s = self._state, self._state.clock * self._window_s
        if state.heard or state.heard_at is None:
            if state.silent:
                self.troubles.append(Trouble("back", time_s, "the node is back"))
            state.heard, state.heard_at, state.silent, state.probes = False, now, False, 0
        state.heard_at = min(state.heard_at, now)  # after a reboot, a steady clock starts again
        silent_s = now - state.heard_at
        missed = silent_s / (self._link.report_every * self._window_s)
        if not (state.silent or state.ends) and missed > SILENT_REPORTS:
            state.silent = True
            message = f"nothing has come from the node for {silent_s:.0f} s"
            self.troubles.append(Trouble("silent", time_s, message))
        # A node that has ended speaks only when asked, and its last frames may have been lost.
        is_due = missed >= state.probes + 2 and silent_s <= self._link.keep * self._window_s
        if state.is_complete or not (is_due and state.segments):
            return False
        state.probes = math.floor(missed) - 1
        self._nameless[state.segments[-1].session] = None
        return True

    def refuse(self, kind: str, message: str) -> None:
        """Believe nothing more from this link: what still comes is unreadable."""
        state = self._state
        if not state.refused:
            state.refused, state.holes = True, []
            self.troubles.append(Trouble(kind, state.clock * self._window_s, message, True))

    def refuse_short(self, shortest: int) -> None:
        """End a link that brought too little to judge."""
        state = self._state
        message = (
            f"the recording lasts {state.duration_s:g} s, and this model needs at least "
            f"{shortest * self._window_s:g} s"
        )
        if state.bytes_up and not state.segments:
            message = "no sound frame came; check that the node has this model's sensing"
        self.refuse("short", message)

    def _windows_until(self, header: Header | None) -> int:
        """Return the window at which the header says that its session starts, or a negative one."""
        start = header and header.start
        for segment in reversed(self._state.segments):
            known = segment.header and segment.header.start
            if start and known and (start.tzinfo is None) == (known.tzinfo is None):
                first = segment.first + round((start - known).total_seconds() / self._window_s)
                # A clock that was set in between may be years off.
                is_near = (first - self._state.clock) * self._window_s < LONGEST_GAP_S
                return first if is_near else -2
        return -2

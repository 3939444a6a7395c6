"""The gateway's end of a link: whose frames these are, and where they lie in time.

What goes wrong is noted, and never raised.
"""

import math
from datetime import datetime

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
from subnyq.link.sessions import LONGEST_GAP_S, Session, Sessions, Timing, seconds_between
from subnyq.pipeline.gateway.state import LinkState, Segment
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.tables import BRIDGED_S, Trouble

UNKNOWN_GAP_S = 1.5 * BRIDGED_S
"""What stands for a gap of unknown length. No episode runs on through it."""

SILENT_REPORTS = 3
"""A node that has missed so many reports is silent."""


def largest_frame(model: Pipeline) -> int:
    return LARGEST_FRAME + model.sensor.coder.longest


def timing_of(model: Pipeline) -> Timing:
    link = model.recipe.link
    return Timing(link.report_every, link.keep, model.recipe.signal.window_s)


class Connection:
    def __init__(self, model: Pipeline, state: LinkState) -> None:
        self.troubles: list[Trouble] = []
        self._model, self._state, self._key = model, state, model.sensing_key
        self._link, self._window_s = model.recipe.link, model.recipe.signal.window_s
        self._reader = FrameReader(self._key, largest_frame(model), state.reader)
        self._sessions = Sessions(state.sessions, state.reader.faults, timing_of(model))
        self._asked_for_header: dict[int, None] = {}  # sessions, in the next reply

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
        if isinstance(item, Header):
            self._check_sensing(item)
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
            self._asked_for_header[item.session] = None
        return passed

    def sort_stored(self, items: list[Item]) -> list[Session | Item]:
        """Like `sort`, for a whole stream. Raise SubnyqError if it has two nodes."""
        for item in items:
            if isinstance(item, Header):
                self._check_sensing(item)
        sent = [item for item in items if isinstance(item, Header) or item.kind != REQUEST]
        return [] if self._state.refused else self._sessions.in_order(sent)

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
            timed = self._first_window_at(session.start)
            is_timed = timed is not None
            marked = state.clock + math.ceil(UNKNOWN_GAP_S / self._window_s)
            first = marked if timed is None else max(timed, state.clock + 1)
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
        segment = state.segments[-1]
        if not (state.clock or segment.first) and frame.first * self._window_s > LONGEST_GAP_S:
            segment.first = segment.after = self._link.keep - frame.first  # time starts here
        if offset := segment.first:
            frame = frame._replace(first=frame.first + offset)
        if frame.first < 0:
            state.reader.faults.late += 1
            return None
        if (frame.first - state.clock) * self._window_s <= LONGEST_GAP_S:
            return frame
        self.refuse("gap", "the stream has a gap longer than the limit of 31 days")
        return None

    def send(self, requests: list[Frame]) -> bytes:
        """Address requests whose windows are on the recording's axis, and ask for lost headers."""
        state = self._state
        if not (requests or self._asked_for_header) or state.refused:
            return b""
        frames = [Frame(REQUEST, session, base=HEADER) for session in self._asked_for_header]
        for _, _, level, first, windows, base, *_ in requests if state.segments else []:
            segment = state.segments[-1]
            for done in range(0, windows or 1, MOST_WINDOWS):
                own = first + done - segment.first if windows else 0
                count = min(windows - done, MOST_WINDOWS)
                frames.append(Frame(REQUEST, segment.session, level, own, count, base))
        reply = b"".join(
            write_frame(frame._replace(payload=bytes([number % 256])), self._key)
            for number, frame in enumerate(frames, state.requests)
        )
        self._asked_for_header.clear()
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
        if silent_s > self._link.keep * self._window_s:
            state.give_up()
            return False
        # A node that has ended speaks only when asked, and its last frames may have been lost.
        is_due = missed >= state.probes + 2
        if state.is_complete or not (is_due and state.segments):
            return False
        state.probes = math.floor(missed) - 1
        self._asked_for_header[state.segments[-1].session] = None
        return True

    def refuse(self, kind: str, message: str) -> None:
        """Believe nothing more from this link: what still comes is unreadable."""
        state = self._state
        if not state.refused:
            state.refused = True
            state.give_up()
            self.troubles.append(Trouble(kind, state.clock * self._window_s, message, True))

    def refuse_short(self, shortest: int) -> None:
        """End a link that brought too little to judge."""
        state = self._state
        message = (
            f"the recording lasts {state.duration_s:g} s, and this model needs at least "
            f"{shortest * self._window_s:g} s"
        )
        if state.bytes_up and not (state.segments or state.reader.faults.foreign):
            message = "no sound frame came; check that the node has this model's sensing"
        self.refuse("short", message)

    def _check_sensing(self, header: Header) -> None:
        if header.key != self._key:
            self.refuse(
                "header",
                f"the stream was made for the sensing of {header.model} ({header.key:08x}), and "
                f"{self._model.recipe.name} has another ({self._key:08x}); "
                "run it with a model of the same sensor and signal",
            )

    def _first_window_at(self, start: datetime | None) -> int | None:
        """Place a time by the earliest segment on the same clock, so that no error adds up."""
        state, found = self._state, None
        for segment in reversed(state.segments):
            apart_s = seconds_between(segment.header.start if segment.header else None, start)
            if apart_s is not None:
                first = segment.first + round(apart_s / self._window_s)
                if -1 <= first - state.clock < LONGEST_GAP_S / self._window_s:
                    found = first
            if not segment.is_timed:
                break
        return found

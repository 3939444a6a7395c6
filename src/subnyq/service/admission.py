"""What may enter a node's stream: whole frames of its own sessions, at a bounded rate."""

import zlib
from dataclasses import dataclass, field
from datetime import datetime

from subnyq.errors import SubnyqError
from subnyq.link.frames import END, HEADER, LIVE, REQUEST, Frame, Header, write_item
from subnyq.link.reader import FrameReader, Item
from subnyq.link.sessions import RECENT, seconds_between
from subnyq.pipeline.gateway.connection import largest_frame
from subnyq.pipeline.model import Pipeline

LARGEST_MESSAGE, LARGEST_STREAM = 1 << 14, 1 << 29

RATE, BURST = 1 << 16, 1 << 20
"""What a node may spend in a second, and what it may save up. A byte costs 1."""

MESSAGE_COST, WINDOW_COST, GARBAGE_COST = 128, 8, 16
FLOOD = 2000
"""Small messages of one node that can be refused in a second without cost to the others."""

LONGEST_LEAP = 1000
"""A longer gap is no more work, as the gateway leaps over it."""

MOST_CLOSED = 32
"""Sessions of earlier patients that are known as such."""

QUIET_REPORTS, RIVAL_REPORTS = 1.5, 1
"""Without serial numbers, a new session waits until the last one has been quiet for so long. It is
another node's for good if the last one goes on beside it for so long."""


class RefusalError(SubnyqError):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def receipt_for(message: bytes) -> bytes:
    return b"%08x" % zlib.crc32(message)


@dataclass
class Identity:
    """Who a study's node is."""

    serial: int = 0
    sessions: list[int] = field(default_factory=list)  # the latest
    strangers: list[int] = field(default_factory=list)  # sessions of other nodes
    closed: list[int] = field(default_factory=list)  # those of the patient before
    unheard: list[str] = field(default_factory=list)  # from their last data to their closing


class Gate:
    """Stands before one id, whether or not it has a study."""

    def __init__(self, model: Pipeline, identity: Identity, now: float) -> None:
        self.identity, self.has_changed = identity, False
        self.refused_at = -float("inf")
        self._model, self._key, self._largest = model, model.sensing_key, largest_frame(model)
        self._reader = FrameReader(self._key, self._largest)
        self._credit, self._credited_at = float(BURST), now
        self._unparsed = self._clock = self._asked = 0
        self._excess, self._second = 0, 0
        self._report_s = model.recipe.link.report_every * model.recipe.signal.window_s
        self._sensed_at = now if identity.sessions else -float("inf")
        self._newcomer = -1, now  # a session that waits, and since when
        self.request = b""
        """For the node, after a call of `admit`."""

    @property
    def is_flooded(self) -> bool:
        return self._excess > FLOOD

    def admit(self, message: bytes, now: float) -> bytes:
        """Return the frames that this message completes, or raise `RefusalError`."""
        earned, self._credited_at = RATE * (now - self._credited_at), now
        self._credit = min(self._credit + earned, BURST)
        if int(now) != self._second:
            self._excess, self._second = 0, int(now)
        self.request = b""
        if self._credit < 0:
            self._excess += 1 + len(message) // 4096
            raise RefusalError("rate", f"the node sends over {RATE:,} bytes a second; slow it down")
        self._credit -= MESSAGE_COST + min(len(message), LARGEST_MESSAGE)
        if len(message) > LARGEST_MESSAGE:
            raise RefusalError(
                "size", f"a message has {len(message):,} bytes; send at most {LARGEST_MESSAGE:,}"
            )
        items = self._reader.read(message)
        frames = b"".join([write_item(item, self._key) for item in items if self._is_own(item)])
        self._unparsed = 0 if frames else self._unparsed + len(message)
        self._credit -= GARBAGE_COST * max(0, len(message) - len(frames)) * (len(message) > 255)
        if refusal := self._reader.refusal:
            self._reader.refusal = ""
            raise RefusalError("sensing", refusal)
        if self._unparsed > self._largest:
            raise RefusalError(
                "sensing", f"no frame has the sensing of {self._model.recipe.name}; check the node"
            )
        return frames

    def _is_own(self, item: Item) -> bool:
        identity = self.identity
        if isinstance(item, Header):
            self._check_header(item)
        elif item.kind == REQUEST:
            return False
        if item.session in identity.closed:
            raise RefusalError("closed", "its study is closed; restart the node to begin the next")
        if item.session in identity.strangers:
            raise self._foreign()
        if item.session not in identity.sessions:
            if not (identity.serial or self._has_its_turn(item.session)):
                return False
            needs_header = identity.serial or (identity.unheard and not identity.sessions)
            if needs_header and isinstance(item, Frame):  # only that can say whose it is
                self._asked += 1
                asking = Frame(
                    REQUEST, item.session, base=HEADER, payload=bytes([self._asked % 256])
                )
                self.request = write_item(asking, self._key)
                return False
            identity.sessions, self.has_changed = [*identity.sessions[-RECENT:], item.session], True
        if isinstance(item, Frame):
            if item.kind in (LIVE, END):
                self._sensed_at = self._credited_at if item.kind == LIVE else -float("inf")
            leap = min(item.first - self._clock, LONGEST_LEAP)
            self._credit -= WINDOW_COST * (item.windows + max(leap, 0))
            self._clock = max(self._clock, item.first + item.windows) if leap > -256 else item.first
        return True

    def _check_header(self, header: Header) -> None:
        identity = self.identity
        if header.key != self._key:
            raise RefusalError(
                "sensing",
                f"the node has the sensing of {header.model} ({header.key:08x}), and the service "
                f"that of {self._model.recipe.name} ({self._key:08x}); give both the same model",
            )
        if header.session in identity.closed:
            return
        if self._began_unheard(header):
            identity.closed, self.has_changed = (
                [*identity.closed[-MOST_CLOSED:], header.session],
                True,
            )
        elif header.serial == identity.serial:
            return
        elif identity.serial:
            self._shut_out(header.session)
        elif header.session in identity.sessions or self._has_its_turn(header.session):
            identity.serial, self.has_changed = header.serial, True

    def _began_unheard(self, header: Header) -> bool:
        """Say whether the node restarted on the patient before, while it was out of reach."""
        if not self.identity.unheard or self.identity.sessions:
            return False
        after_s, before_s = (
            seconds_between(datetime.fromisoformat(each), header.start)
            for each in self.identity.unheard
        )
        return after_s is not None and before_s is not None and before_s < 0 <= after_s

    def _has_its_turn(self, session: int) -> bool:
        """A node that has restarted sends nothing new of its last session. Another node does."""
        now = self._credited_at
        if now - self._sensed_at >= QUIET_REPORTS * self._report_s:
            return True
        if self._newcomer[0] != session:
            self._newcomer = session, now
        beside_s = self._sensed_at - self._newcomer[1]
        if beside_s > RIVAL_REPORTS * self._report_s:
            self._shut_out(session)
        if beside_s > 0:
            raise self._foreign()
        return False

    def _shut_out(self, session: int) -> None:
        if session not in self.identity.strangers:
            self.identity.strangers = [*self.identity.strangers[-RECENT:], session]
            self.has_changed = True

    def _foreign(self) -> RefusalError:
        serial = self.identity.serial
        owner = f"the node with the serial number {serial}" if serial else "another node"
        return RefusalError(
            "foreign", f"{owner} has this id; give this one its own, or close the study"
        )

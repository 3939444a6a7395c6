"""A study's gateway: it answers the node, and finds what needs an alert. It rebuilds nothing."""

from collections import deque
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from subnyq.io.spans import UNREADABLE
from subnyq.pipeline.gateway import Gateway
from subnyq.pipeline.gateway.state import GatewayState
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.tables import Labelled, Update, Windows
from subnyq.results.following import read_checkpoint
from subnyq.results.rates import AVERAGED
from subnyq.service.findings import EpisodeWatch, Finding, of_events

STALE_RATE_S = 15


class News(NamedTuple):
    reply: bytes
    findings: list[Finding]


class Live:
    def __init__(self, model: Pipeline, folder: Path, size: int) -> None:
        """Go on from the folder's checkpoint, which lies at `offset` in the stream."""
        state, earlier, self.offset = Gateway.start(model, None, "none").state, None, 0
        if (checkpoint := read_checkpoint(folder)) and checkpoint.offset <= size:
            self.offset, ledger = checkpoint.offset, checkpoint.ledger
            if checkpoint.is_of(model):
                state = checkpoint.gateway
                state.reconstruct = "none"
                earlier = (
                    Windows.from_columns(ledger.windows) if ledger and ledger.windows else None
                )
            else:
                _take_over(state, checkpoint.gateway)
        self._gateway, self._episodes = Gateway(model, state), EpisodeWatch(model, earlier)
        self._link, self._window_s = state.link, model.recipe.signal.window_s
        self._finds_events = model.classifier.beat_delay is not None
        self._intervals_s, self._beat_s = deque[float](maxlen=AVERAGED), 0.0
        self.label = self.reason = ""
        self._untold = self._take_labels(self._gateway.decided())

    @property
    def time_s(self) -> float:
        return self._link.clock * self._window_s

    @property
    def has_ended(self) -> bool:
        return self._link.is_complete

    @property
    def waiting(self) -> int:
        """The windows of a session that is not yet believed."""
        return candidate.clock if (candidate := self._link.sessions.candidate) else 0

    @property
    def lost(self) -> int:
        return self._gateway.faults.lost

    @property
    def rate_bpm(self) -> float | None:
        is_stale = self.time_s - self._beat_s > STALE_RATE_S or self.label == UNREADABLE
        if is_stale or not self._intervals_s:
            return None
        return 60 * len(self._intervals_s) / sum(self._intervals_s)

    def take(self, frames: bytes, now: float) -> News:
        """Take the stream's next bytes, or none. Raise SubnyqError at fatal trouble."""
        reply = self._gateway.answer(frames) if frames else b""
        update = self._gateway.tick(now)
        update.raise_if_fatal()
        self.offset += len(frames)
        return News(reply + update.reply, self._find(update))

    def clock(self, time_s: float, heard: float) -> datetime:
        """Give the node's own time or, if it tells none, ours. `heard` is when it last reported."""
        for segment in reversed(self._link.segments):
            if (own_s := time_s - segment.first * self._window_s) >= 0:
                if segment.header and segment.header.start:
                    with suppress(OverflowError):
                        return segment.header.start + timedelta(seconds=own_s)
                break
        return datetime.fromtimestamp(heard + time_s - self.time_s).astimezone()

    def _find(self, update: Update) -> list[Finding]:
        found, self._untold = self._untold, []
        if self._finds_events:
            beats, events = update.events["beats"], update.events["events"]
            if known := [each for each in beats.interval_s.tolist() if each > 0]:
                self._intervals_s.extend(known)
                self._beat_s = beats.time_s[-1]
            found += of_events(events) if len(events) else ()
        found += self._take_labels(update.windows) + self._take_labels(self._gateway.decided())
        if (latest := self._gateway.latest()) is not None:
            self.label, self.reason = latest.label[0], latest.reason[0]
        return found

    def _take_labels(self, labels: Labelled) -> list[Finding]:
        if not len(labels):
            return []
        self.label, self.reason = labels.label[-1], labels.reason[-1]
        return self._episodes.take(labels)


def _take_over(state: GatewayState, other: GatewayState) -> None:
    """Keep the time axis of another model's gateway. All before now will seem to have been lost."""
    link = state.link
    link.segments, link.sessions = other.link.segments, other.link.sessions
    link.channels, link.requests, link.ends = other.link.channels, other.link.requests, 0
    link.sessions.marks.clear()  # or the windows that are asked for again would pass for repeats

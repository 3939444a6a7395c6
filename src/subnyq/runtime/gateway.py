"""The gateway's half of the loop: frames in; labels, waveforms and requests out.

Every rule goes by the clock, the number of windows that the node has reported. Results thus
depend on the order of the frames, and not on how they are cut into calls.
"""

from typing import Literal, get_args

import numpy as np

from subnyq.arrays import Flags, Floats
from subnyq.columns import runs
from subnyq.errors import SubnyqError
from subnyq.io.frames import BLOCK, MAGIC, TOTALS, Frame, FrameReader, FrameWriter, Kind, LinkFaults
from subnyq.io.gaps import LONG_GAP_S
from subnyq.io.stream import START, StreamHeader
from subnyq.runtime.inbox import Inbox, Slots
from subnyq.runtime.pipeline import LevelName, Pipeline
from subnyq.runtime.tables import NO_LABELS, NO_WINDOWS, NOTHING, Labelled, Stretch, Update, Windows
from subnyq.stages.measurements import MISSING

Reconstruct = Literal["flagged", "all", "none"]

BATCH = 2048
"""The most windows worked on at once, which bounds memory."""

LONGEST_GAP_S = 31 * 86_400

UNSENSED = np.array([""], object), np.zeros(1, np.int32), *np.zeros((2, 1), bool)


class Gateway:
    def __init__(
        self,
        pipeline: Pipeline,
        level: LevelName | None = None,
        reconstruct: Reconstruct = "flagged",
    ) -> None:
        if reconstruct not in get_args(Reconstruct):
            raise SubnyqError(f"reconstruct is {reconstruct!r}; choose flagged, all or none")
        self.channels = pipeline.channels_for(level)
        """A bit for each channel that the node is known to have."""
        self.controller = pipeline.controller(level, self.channels)
        self.header: StreamHeader | None = None
        self.replaying = False
        """Set for a recorded stream, whose node can't be asked for anything."""
        self.bytes_up = self.bytes_down = 0
        self.duration_s: float | None = None
        self.sensed = np.zeros(len(pipeline.sensor.levels), np.int64)
        """How many windows came at each level."""
        self._pipeline, self._level = pipeline, level
        self._signal, self._link = pipeline.recipe.signal, pipeline.recipe.link
        self._sensor, self._classifier = pipeline.sensor, pipeline.classifier
        self._decoder = None if reconstruct == "none" else pipeline.decoder
        self._reconstruct = reconstruct
        self._pinned = None if level is None else self.controller.start
        self._context = self._decoder.context if self._decoder else 0
        self._keep = self._link.keep if self._sensor.nested and level is None else 0
        self._label_names = np.array(pipeline.labels, object)
        self._level_names = np.array([*(level.name for level in self._sensor.levels), ""], object)
        self._inbox = Inbox(
            self._sensor, self._classifier.code_size, -self._classifier.past - self._context - 1
        )
        self._reader = FrameReader(pipeline.key, self._link.frame_bytes)
        self._writer = FrameWriter(pipeline.key)
        self._opening: bytes | None = b""
        self._live_level = self.controller.start
        self._clock = self._advanced = self._labelled = self._released = self._settled = 0
        self._updates: list[Update] = []
        self._ended = self._finished = False

    @property
    def faults(self) -> LinkFaults:
        return self._reader.faults

    def receive(self, data: bytes) -> Update:
        """Take the node's bytes in pieces of any size. Send the update's `reply` back to it."""
        reply = self.answer(data)
        return self.update()._replace(reply=reply)

    def answer(self, data: bytes) -> bytes:
        """Do the urgent half of `receive`: label what came, and return the requests."""
        self.bytes_up += len(data)
        if self._opening is not None:
            data = self._open(self._opening + data)
        self._take(data, last=False)
        report = self._link.report_every
        if self._clock // report > self._advanced // report or self._labels_are_due:
            return self._advance(replying=self.controller.listens and not self.replaying)
        return b""

    def update(self) -> Update:
        """Do the other half: return what has become known. Fewer calls reconstruct faster."""
        self._release()
        updates, self._updates = self._updates, []
        return Update.join(updates)

    def set_goal(self, **goal: object) -> bytes:
        """Change the controller's settings, such as `give_up=3`. Return a request for the node."""
        pipeline = self._pipeline
        recipe = pipeline.recipe.changed({f"controller.{key}": goal[key] for key in goal})
        if "kind" in goal or self._level is not None:
            raise SubnyqError("a running monitor can't change its kind of control")
        changed = pipeline.replaced(recipe=recipe)
        self.controller, self._pipeline = changed.controller(None, self.channels), changed
        return self._send([Frame(Kind.REQUEST, self.controller.start)])

    def finish(self) -> Update:
        """Stop waiting for frames, and return all that is left."""
        if self._finished:
            return NOTHING
        self._take(b"", last=True)
        if not self._ended and not self.faults.truncated:
            self.faults.truncated = 1
        self._ended = True
        self.duration_s = self.duration_s or self._clock * self._signal.window_s
        if self._clock < self._classifier.shortest:
            raise SubnyqError(
                f"the recording lasts {self.duration_s:g} s, and this model needs at least "
                f"{self._classifier.shortest * self._signal.window_s:g} s"
            )
        self._advance(replying=False)
        self._finished = True
        return Update.join([self.update(), self._tail()])

    @property
    def _labels_are_due(self) -> bool:
        return self._ended and self._labelled < self._clock >= self._classifier.shortest

    def _open(self, data: bytes) -> bytes:
        """Check the header and return what follows. A link joined late has none."""
        if MAGIC.startswith(data[: len(MAGIC)]):
            if len(data) < START.size or len(data) < START.unpack_from(data)[2]:
                self._opening = data
                return b""
            self.header, size = StreamHeader.unpack(data)
            if self.header.key != self._pipeline.key:
                raise SubnyqError(
                    f"the stream was made for the model {self.header.model} "
                    f"({self.header.key:08x}), not for {self._pipeline.recipe.name} "
                    f"({self._pipeline.key:08x}); run it with its own model"
                )
            self._reader = FrameReader(self._pipeline.key, self.header.frame_bytes)
            self._learn_channels(self.header.channels)
            data = data[size:]
        self._opening = None
        return data

    def _learn_channels(self, channels: int) -> None:
        self.channels = channels
        self.controller = self._pipeline.controller(self._level, channels)

    def _take(self, data: bytes, *, last: bool) -> None:
        for frame in self._reader.read(data, last=last):
            if frame.kind == Kind.KEPT:
                self._take_kept(frame)
            elif frame.kind != Kind.REQUEST:
                if (frame.first - self._clock) * self._signal.window_s > LONGEST_GAP_S:
                    raise SubnyqError("the stream has a gap longer than the limit of 31 days")
                if frame.first < self._clock or (self._ended and frame.kind == Kind.LIVE):
                    self.faults.late += 1
                    continue
                if (frame.first - self._clock) * self._signal.window_s > LONG_GAP_S / 2:
                    self._leap(frame.first)
                self._clock = frame.first
                if self._clock - self._advanced >= BATCH:
                    self._advance(replying=False)
                if frame.kind == Kind.LIVE:
                    self._take_live(frame)
                else:
                    self._take_end(frame)
        if self.faults.foreign:
            raise SubnyqError(
                "frames of a second recording are mixed in, as after a node restarts or when two "
                "share a link; give each its own file or gateway"
            )

    def _leap(self, target: int) -> None:
        """Report a long silence as one row, and work on none of its windows."""
        reach = self._classifier.past + self._classifier.future + self._keep + 2 * self._context
        if target - self._clock <= reach:
            return
        self._clock += reach
        self._advance(replying=False)
        self._release()
        labels, rows = (self._silence(first, target) for first in (self._labelled, self._settled))
        self._newest = Windows(*vars(rows).values(), *UNSENSED)
        self._updates.append(Update(labels, self._newest, []))
        self._advanced = self._labelled = self._released = self._settled = target
        first = target - self._classifier.past - self._context - 1
        self._inbox = Inbox(self._sensor, self._classifier.code_size, first)

    def _silence(self, first: int, stop: int) -> Labelled:
        edges_s = np.array([first, stop]) * self._signal.window / self._signal.rate_hz
        return Labelled(edges_s[:1], edges_s[1:], self._label_names[-1:], np.ones(1, np.float32))

    def _take_live(self, frame: Frame) -> None:
        if not self._inbox.store(frame):
            self.faults.damaged += 1
            return
        self._live_level = frame.level
        if not self.header and (used := self._sensor.channels_read(frame.level)) & ~self.channels:
            self._learn_channels(self.channels | used)
        if frame.stop_block * BLOCK >= self._sensor.levels[frame.level].rows:
            self._clock += frame.windows
            self.sensed[frame.level] += frame.windows
        if self._pinned not in (None, frame.level):
            self._lower_to_pinned(frame)

    def _lower_to_pinned(self, frame: Frame) -> None:
        assert self._pinned is not None
        if self._pinned > frame.level or not self._sensor.nested:
            raise SubnyqError(
                f"the stream doesn't hold level {self._level_names[self._pinned]}: it has level "
                f"{self._level_names[frame.level]} at {frame.first * self._signal.window_s:g} s; "
                "drop --level, or encode the recording at that level"
            )
        slots = self._inbox.view(frame.first, self._clock)
        slots.live[:] = slots.held[:] = np.minimum(slots.live, self._pinned)
        slots.rows[:] = self._sensor.rows_by_level[slots.live]

    def _take_kept(self, frame: Frame) -> None:
        if self._pinned is not None:
            return
        if frame.first < self._clock - self._keep:
            self.faults.late += 1
        elif frame.first < self._clock and not self._inbox.store(frame):
            self.faults.damaged += 1

    def _take_end(self, frame: Frame) -> None:
        if len(frame.payload) != TOTALS.size:
            self.faults.damaged += 1
            return
        microseconds, self.bytes_down = TOTALS.unpack(frame.payload)
        self.duration_s = min(microseconds / 1e6, (self._clock + 1) * self._signal.window_s)
        self._ended = True

    def _advance(self, *, replying: bool) -> bytes:
        """Label all that the clock allows, a batch at a time, and return the requests."""
        while self._clock - self._advanced > 2 * BATCH:
            self._label(self._advanced + BATCH, at_end=False, provisional=False)
        # The controller can't wait for final labels, so it gets provisional ones up to now.
        probabilities = self._label(self._clock, at_end=self._ended, provisional=replying)
        return self._reply(probabilities[-self._link.report_every :]) if replying else b""

    def _label(self, clock: int, *, at_end: bool, provisional: bool) -> Floats:
        if self._labelled - self._released >= BATCH:
            self._release()
        first, self._advanced = self._labelled, clock
        self._labelled = clock if at_end else max(first, clock - self._classifier.future)
        return self._classify(first, clock if provisional else self._labelled)

    def _release(self) -> None:
        """Turn final labels and closed windows into an update, and forget what is spent."""
        closed = min(self._labelled, self._advanced - self._keep - self._context)
        closed = self._labelled if self._finished else closed
        if self._released < self._labelled or self._settled < closed:
            first, self._released = self._released, self._labelled
            labels = self._labelled_rows(first, self._inbox.view(first, self._labelled))
            self._updates.append(Update(labels, *self._settle(closed)))
            earliest = self._labelled - self._classifier.past - 1
            self._inbox.forget(min(earliest, self._settled - self._context))

    def _classify(self, first: int, stop: int) -> Floats:
        if first >= stop:
            return np.empty((0, len(self._pipeline.classes)), np.float32)
        around = self._inbox.view(first - self._classifier.past, stop + self._classifier.future)
        memory = self._inbox.view(first - 1, first).codes[0]
        probabilities, codes = self._classifier.classify(around.as_sent, memory)
        slots = self._inbox.view(first, stop)
        missing = slots.live == MISSING
        slots.labels[:] = np.where(missing, len(self._label_names) - 1, probabilities.argmax(1))
        slots.confidence[:] = np.where(missing, 1, probabilities.max(axis=1))
        if codes is not None:
            slots.codes[:] = codes
        return probabilities

    def _reply(self, latest: Floats) -> bytes:
        requests = []
        readable = self._inbox.view(self._clock - len(latest), self._clock).live != MISSING
        if not self._ended:
            level = self.controller.choose(self._live_level, latest[readable])
            if level != self._live_level:
                requests.append(Frame(Kind.REQUEST, level))
        if (goal := self.controller.refine_to) is not None:
            requests += self._ask_for_kept_rows(goal)
        return self._send(requests)

    def _send(self, requests: list[Frame]) -> bytes:
        reply = b"".join(map(self._writer.write, requests))
        self.bytes_down += len(reply)
        return reply

    def _ask_for_kept_rows(self, goal: int) -> list[Frame]:
        first = max(0, self._clock - self._keep)
        slots = self._inbox.view(first, max(first, self._labelled))
        # A request that went unanswered is repeated, but not before the answer could be here.
        due = slots.asked <= self._clock - 2 * self._link.report_every
        wanted = self._pipeline.flagged[slots.labels] & (slots.held < goal) & due
        if not wanted.any():
            return []
        slots.asked[wanted] = self._clock
        blocks = slots.rows // BLOCK
        return [
            Frame(Kind.REQUEST, goal, first + start, stop - start, blocks[start])
            for start, stop in zip(*runs(wanted, blocks), strict=True)
            if wanted[start]
        ]

    def _labelled_rows(self, first: int, slots: Slots) -> Labelled:
        if not len(slots):
            return NO_LABELS
        edges = np.arange(first, first + len(slots) + 1) * self._signal.window
        edges_s = edges / self._signal.rate_hz
        names = self._label_names[slots.labels]
        return Labelled(edges_s[:-1], edges_s[1:], names, slots.confidence.copy())

    def _settle(self, stop: int) -> tuple[Windows, list[Stretch]]:
        first = self._settled
        if stop <= first:
            return NO_WINDOWS, []
        self._settled = stop
        slots = self._inbox.view(first, stop)
        chosen = (slots.held != MISSING) & (self._decoder is not None)
        if self._reconstruct == "flagged":
            chosen &= self._pipeline.flagged[slots.labels]
        settings = self._pipeline.recipe.decoder
        few = self._sensor.rows_by_level[slots.held] < (settings.coarse_below if settings else 0)
        windows = Windows(
            **vars(self._labelled_rows(first, slots)),
            level=self._level_names[slots.held],
            measurements=slots.rows.copy(),
            reconstructed=chosen,
            coarse=chosen & few,
        )
        self._newest = windows[-1:]
        return windows, self._decode(first, chosen) if chosen.any() else []

    def _decode(self, first: int, chosen: Flags) -> list[Stretch]:
        """Decode all the chosen runs in one call, each between its own neighbours."""
        assert self._decoder is not None
        context = self._context
        around = self._inbox.view(first - context, first + len(chosen) + context)
        needed = np.convolve(chosen, np.ones(2 * context + 1, bool))
        waveforms = self._decoder.decode(around.refined[needed], around.codes[needed])
        place = np.cumsum(needed) - 1
        return [
            Stretch(
                int(first + start) * self._signal.window,
                waveforms[place[start] : place[start] + stop - start].ravel(),
            )
            for start, stop in zip(*runs(chosen), strict=True)
            if chosen[start]
        ]

    def _tail(self) -> Update:
        """Give the part of a window that ends the recording the label before it."""
        assert self.duration_s is not None
        last = self._newest
        if self.duration_s - last.end_s[0] < 1e-3:
            return NOTHING
        labels = Labelled(last.end_s, np.array([self.duration_s]), last.label, last.confidence)
        return Update(labels, Windows(*vars(labels).values(), *UNSENSED), [])

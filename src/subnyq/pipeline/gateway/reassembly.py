"""From a link's bytes to windows in the store. What goes wrong is noted, and never raised."""

import numpy as np

from subnyq.arrays import Bytes, Flags, Integers
from subnyq.errors import SubnyqError
from subnyq.jit import compiled
from subnyq.link.coder import decode_windows
from subnyq.link.frames import BLOCK, MAGIC, TOTALS, Frame, FrameReader, Kind
from subnyq.link.stream import START, StreamHeader
from subnyq.pipeline.gateway.state import LinkState
from subnyq.pipeline.gateway.store import Store
from subnyq.pipeline.measurements import DEAD, MISSING
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.tables import Trouble

LONGEST_GAP_S = 31 * 86_400
LIVE, KEPT, END = int(Kind.LIVE), int(Kind.KEPT), int(Kind.END)


class Reassembly:
    def __init__(
        self, model: Pipeline, state: LinkState, store: Store, pinned: int | None, keep: int
    ) -> None:
        self.troubles: list[Trouble] = []
        self._model, self._state, self._store = model, state, store
        self._pinned, self._keep = pinned, keep
        self._sensor, self._window_s = model.sensor, model.recipe.signal.window_s
        self._faults = state.reader.faults
        self._reader = FrameReader(model.key, state=state.reader)
        self._levels = [
            (level.rows, *self._sensor.row_groups(at))
            for at, level in enumerate(self._sensor.levels)
        ]

    def read(self, data: bytes, *, last: bool = False) -> list[Frame]:
        """Return the sound frames that these bytes complete. Pass each to `admits` and `file`."""
        state = self._state
        state.bytes_up += len(data)
        if state.opening is not None:
            data = self._open(state.opening + data)
        if state.refused and not state.clock:
            return []
        frames = self._reader.read(data, last=last)
        if self._faults.foreign:
            self.refuse(
                "foreign",
                "frames of a second recording are mixed in, as after a node restarts or when two "
                "share a link; give each its own file or gateway",
            )
        return frames

    def admits(self, frame: Frame) -> bool:
        """Say whether a frame can still be used."""
        state = self._state
        state.heard = True
        if frame.kind == KEPT:
            is_late = frame.first < state.clock - self._keep
            self._faults.late += is_late and self._pinned is None
            return self._pinned is None and not is_late and frame.first < state.clock
        if frame.kind > END:
            return False
        if (frame.first - state.clock) * self._window_s > LONGEST_GAP_S:
            self.refuse("gap", "the stream has a gap longer than the limit of 31 days")
            return False
        if frame.first < state.clock or (state.ended and frame.kind == LIVE):
            self._faults.late += 1
            return False
        return True

    def file(self, frame: Frame) -> None:
        state = self._state
        if frame.kind == END:
            self._end(frame)
        elif frame.kind == LIVE:
            self._live(frame)
        elif not state.refused:
            self._faults.damaged += not self._keep_rows(frame)

    def refuse(self, kind: str, message: str) -> None:
        """Believe nothing more from this link: what still comes is unreadable."""
        if not self._state.refused:
            self._state.refused = True
            self.troubles.append(Trouble(kind, self._state.clock * self._window_s, message, True))

    def refuse_short(self, shortest: int) -> None:
        """End a link that brought too little to judge."""
        state = self._state
        message = (
            f"the recording lasts {state.duration_s:g} s, and this model needs at least "
            f"{shortest * self._window_s:g} s"
        )
        if state.bytes_up and not (state.header or state.clock):
            message = "no sound frame came; check that the node has this model"
        self.refuse("short", message)
        rows = self._store.rows(self._store.oldest, state.clock)
        self._store.columns["live"][rows] = self._store.columns["held"][rows] = MISSING

    def _open(self, data: bytes) -> bytes:
        """Check the header and return what follows. A link joined late has none."""
        state, model = self._state, self._model
        if not MAGIC.startswith(data[: len(MAGIC)]):
            state.opening = None
            return data
        if len(data) < START.size or len(data) < START.unpack_from(data)[2]:
            state.opening = data
            return b""
        state.opening = None
        try:
            header, size = StreamHeader.unpack(data)
            if header.key != model.key:
                raise SubnyqError(
                    f"the stream was made for the model {header.model} ({header.key:08x}), not for "
                    f"{model.recipe.name} ({model.key:08x}); run it with its own model"
                )
        except SubnyqError as error:
            self.refuse("header", str(error))
            return b""
        state.header, state.channels = header, header.channels
        state.reader.largest, state.heard = header.frame_bytes, True
        return data[size:]

    def _live(self, frame: Frame) -> None:
        state, pinned, level = self._state, self._pinned, frame.level
        state.clock = frame.first
        if level >= len(self._levels):
            self._faults.damaged += 1
            return
        if pinned not in (None, level):
            self._check_pinned(frame)
        if not state.refused and not self._keep_rows(frame):
            self._faults.damaged += 1
            return
        state.level = level
        if not state.header:
            state.channels |= self._sensor.channels_read(level)
        if frame.stop_block * BLOCK >= self._levels[level][0]:
            state.clock += frame.windows
            state.sensed[level] += frame.windows
        if pinned is not None and pinned != level:
            rows, columns = self._store.rows(frame.first, state.clock), self._store.columns
            columns["live"][rows] = columns["held"][rows] = np.minimum(
                columns["live"][rows], pinned
            )
            columns["rows"][rows] = self._sensor.rows_by_level[columns["live"][rows]]

    def _check_pinned(self, frame: Frame) -> None:
        """Only a refinable sensor's windows can be lowered to the level asked for."""
        pinned, levels = self._pinned or 0, self._sensor.levels
        if pinned > frame.level or not self._sensor.refinable:
            self.refuse(
                "level",
                f"the stream doesn't hold level {levels[pinned].name}: it has level "
                f"{levels[frame.level].name} at {frame.first * self._window_s:g} s; "
                "drop --level, or encode the recording at that level",
            )

    def _end(self, frame: Frame) -> None:
        state = self._state
        state.clock = frame.first
        if len(frame.payload) != TOTALS.size:
            self._faults.damaged += 1
            return
        microseconds, state.bytes_down = TOTALS.unpack(frame.payload)
        state.duration_s = min(microseconds / 1e6, (state.clock + 1) * self._window_s)
        state.ended = True

    def _keep_rows(self, frame: Frame) -> bool:
        """Store a frame's rows, and say whether it was sound."""
        kind, level, first, windows, start_block, stop_block, payload = frame
        if level >= len(self._levels):
            return False
        rows, groups, follows = self._levels[level]
        start, stop = start_block * BLOCK, min(stop_block * BLOCK, rows)
        place, columns = self._store.rows(first, first + windows).start, self._store.columns
        return start < stop and _unpack(
            np.frombuffer(payload, np.uint8),
            place,
            windows,
            start,
            stop,
            level if stop == rows else MISSING,
            kind == LIVE,
            groups,
            follows,
            columns["values"],
            columns["exponents"],
            columns["rows"],
            columns["live"],
            columns["held"],
        )


@compiled
def _unpack(
    payload: Bytes,
    first: int,
    count: int,
    start: int,
    stop: int,
    completes: int,
    is_live: bool,
    groups: Integers,
    follows: Flags,
    values: Integers,
    exponents: Integers,
    rows: Integers,
    live: Integers,
    held: Integers,
) -> bool:
    new_values = np.empty((count, stop), np.int32)
    new_exponents = np.empty(count, np.int32)
    if not decode_windows(payload, new_values, new_exponents, DEAD, start, stop, groups, follows):
        return False
    for index in range(count):
        window = first + index
        # Rows are of use only if those before them came.
        usable = start <= rows[window] < stop and (is_live or live[window] != MISSING)
        if usable and new_exponents[index] != DEAD:
            for row in range(start, stop):
                values[window, row] = new_values[index, row]
            exponents[window], rows[window] = new_exponents[index], stop
            held[window] = max(held[window], completes)
            if is_live:
                live[window] = completes
    return True

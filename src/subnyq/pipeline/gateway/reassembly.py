"""From frames, in any order, to windows in the store, and to requests for those that are lost."""

import math
from dataclasses import replace

import numpy as np

from subnyq.arrays import Integers
from subnyq.errors import SubnyqError
from subnyq.jit import borrowing
from subnyq.kernels.matrices import copy_row
from subnyq.link.frames import END, FINER, IS_FLAT, IS_MARKED, REQUEST, WHOLE, Frame, read_numbers
from subnyq.pipeline.event_rules import FLAT, INVALID, SOUND
from subnyq.pipeline.gateway.state import Hole, LinkState
from subnyq.pipeline.gateway.store import Store
from subnyq.pipeline.measurements import DEAD, MISSING
from subnyq.pipeline.model import Pipeline

MOST_EARLY = 64

EAGER_TRIES = 8
"""How often a hole is asked for at every report, before the waits double."""


class Reassembly:
    def __init__(self, model: Pipeline, state: LinkState, store: Store, pinned: int | None) -> None:
        self._state, self._store, self._pinned = state, store, pinned
        self._sensor, self._window_s = model.sensor, model.recipe.signal.window_s
        self._keep, self._report = model.recipe.link.keep, model.recipe.link.report_every
        self._keeps_marks = model.classifier.beat_delay is not None
        self._faults, self._decode = state.reader.faults, model.sensor.coder.decode

    def file(self, frame: Frame) -> None:
        """Take a frame on the recording's axis. Raise SubnyqError if its level can't be used."""
        state = self._state
        if frame.kind == END:
            self._end(frame)
        elif frame.level >= len(self._sensor.levels) or not frame.windows:
            self._faults.damaged += 1
        elif state.refused:
            state.clock = max(state.clock, (frame.first + frame.windows) * (frame.kind != FINER))
        elif frame.kind == FINER:
            self._refine(frame)
        else:
            self._live(frame)

    def ask_again(self, *, at_once: bool = False) -> list[Frame]:
        """Return requests for the holes, each at most once a report."""
        state, requests = self._state, []
        for hole in state.holes:
            wait = self._report << max(0, hole.tries - EAGER_TRIES)
            is_eager = at_once and hole.tries <= 2 * EAGER_TRIES
            if is_eager or hole.asked is None or hole.asked + wait <= state.clock:
                hole.asked, hole.tries = state.clock, hole.tries + 1
                requests.append(Frame(REQUEST, 0, 0, hole.first, hole.stop - hole.first))
        return requests

    def is_dead(self, window: int) -> bool:
        row = self._store.rows(window, window + 1).start
        return bool(self._store.columns["exponents"][row] == DEAD)

    def discard(self) -> None:
        """Make all that is stored unreadable."""
        rows, columns = self._store.rows(self._store.oldest, self._state.clock), self._store.columns
        columns["live"][rows] = columns["held"][rows] = MISSING

    def _live(self, frame: Frame) -> None:
        _, _, sent, first, windows, _, payload, flags = frame
        state, stop = self._state, first + windows
        is_fresh = stop > state.clock and not state.ends
        wanted = []
        for hole in state.holes:
            if hole.first < stop and first < hole.stop:
                wanted.append((max(hole.first, first), min(hole.stop, stop)))
        if not (wanted or is_fresh):
            is_late = first < state.clock - self._keep or stop > state.clock
            self._faults.late += is_late
            self._faults.repeated += not is_late
            return
        level = sent if self._pinned is None else self._usable_level(frame, self._pinned)
        values, exponents = self._blank(windows)
        if not self._decode(payload, values, exponents, WHOLE, sent):
            self._faults.damaged += 1
            return
        dead, columns = FLAT if flags & IS_FLAT else INVALID, self._store.columns
        for start, end in [*wanted, (max(first, state.clock), stop)] if is_fresh else wanted:
            stored = *self._stored(start, end), columns["states"]
            _put_whole(values, exponents, start - first, end - first, level, dead, *stored)
            if flags & IS_MARKED and self._keeps_marks:
                state.marks += range(start, end)
            state.sensed[sent] += end - start
        if wanted:
            self._fill(first, stop, sum(end - start for start, end in wanted))
        if is_fresh:
            self._advance(first, stop)
            state.level = sent
        if not state.segments[-1].header:
            state.channels |= self._sensor.channels_read(sent)
        if state.early:
            early, state.early = state.early, []
            for each in early:
                if each.first >= state.clock - self._keep:
                    self._refine(each)

    def _usable_level(self, frame: Frame, pinned: int) -> int:
        """Only a refinable sensor's windows can be lowered to the level asked for."""
        levels = self._sensor.levels
        if pinned > frame.level or (pinned < frame.level and not self._sensor.refinable):
            raise SubnyqError(
                f"the stream doesn't hold level {levels[pinned].name}: it has level "
                f"{levels[frame.level].name} at {frame.first * self._window_s:g} s; "
                "drop --level, or encode the recording at that level"
            )
        return pinned

    def _advance(self, first: int, stop: int) -> None:
        """Move the clock, note what was skipped, and give up what the node no longer keeps."""
        state = self._state
        start = max(state.clock, state.segments[-1].first)
        if first > start and not state.refused:
            state.holes.append(Hole(start, first))
            self._faults.lost += math.ceil((first - start) / self._report)
        state.clock = stop
        if state.holes:
            state.holes = [hole for hole in state.holes if hole.stop > stop - self._keep]
            for hole in state.holes[:1]:
                hole.first = max(hole.first, stop - self._keep)

    def _fill(self, first: int, stop: int, windows: int) -> None:
        state, faults = self._state, self._faults
        faults.recovered += 1
        faults.lost = max(0, faults.lost - math.ceil(windows / self._report))
        holes, state.holes = state.holes, []
        for hole in holes:
            if hole.first < first:  # a node answers in order, so these were lost again
                asked = None if hole.tries < EAGER_TRIES else hole.asked
                state.holes.append(replace(hole, stop=min(hole.stop, first), asked=asked))
            if hole.stop > stop:
                state.holes.append(replace(hole, first=max(hole.first, stop)))

    def _refine(self, frame: Frame) -> None:
        state, first, stop = self._state, frame.first, frame.first + frame.windows
        if self._pinned is not None:
            return
        if not (self._sensor.refinable and 0 <= frame.base < frame.level):
            self._faults.damaged += 1
            return
        if first < state.clock - self._keep:
            self._faults.late += 1
            return
        values, exponents = self._blank(frame.windows)
        has_come = stop <= state.clock
        if not (has_come and _get(values, exponents, frame.base, *self._stored(first, stop))):
            state.early = [*state.early[1 - MOST_EARLY :], frame]
            if self._sensor.coder.needs_base or not has_come:
                return
        if self._decode(frame.payload, values, exponents, frame.base, frame.level):
            _put_finer(values, frame.base, frame.level, *self._stored(first, stop))
        else:
            self._faults.damaged += 1

    def _blank(self, windows: int) -> tuple[Integers, Integers]:
        return np.zeros((windows, self._sensor.width), np.int32), np.zeros(windows, np.int32)

    def _stored(self, first: int, stop: int) -> tuple[int, Integers, Integers, Integers, Integers]:
        row, columns = self._store.rows(first, stop).start, self._store.columns
        return row, columns["values"], columns["exponents"], columns["live"], columns["held"]

    def _end(self, frame: Frame) -> None:
        state, segment = self._state, self._state.segments[-1]
        try:
            (microseconds, heard), _ = read_numbers(frame.payload, 2)
        except ValueError:
            self._faults.damaged += 1
            return
        if frame.first < state.clock or (state.ends and frame.first != state.clock):
            self._faults.damaged += 1
            return
        self._advance(frame.first, frame.first)
        end_s = segment.first * self._window_s + microseconds / 1e6
        state.duration_s = min(end_s, (state.clock + 1) * self._window_s)
        state.bytes_down = max(state.bytes_down, segment.bytes_down + heard)
        if frame.level & IS_MARKED and self._keeps_marks and not state.ends:
            state.marks.append(frame.first)
        state.ends += 1
        for hole in state.holes if state.ends <= EAGER_TRIES else []:
            hole.asked = None  # the clock has stopped, and each answer ends with this frame


@borrowing
def _get(
    new_values: Integers,
    new_exponents: Integers,
    base: int,
    first: int,
    values: Integers,
    exponents: Integers,
    live: Integers,
    held: Integers,
) -> bool:
    """Copy windows out of the store, and say whether it holds them all at `base` or finer."""
    for index in range(len(new_values)):
        window = first + index
        if held[window] < base and exponents[window] != DEAD:
            return False
        new_exponents[index] = exponents[window]
        copy_row(values, window, new_values, index)
    return True


@borrowing
def _put_whole(
    new_values: Integers,
    new_exponents: Integers,
    start: int,
    stop: int,
    level: int,
    dead: int,
    first: int,
    values: Integers,
    exponents: Integers,
    live: Integers,
    held: Integers,
    states: Integers,
) -> None:
    """Copy the windows from `start` to `stop` into the store. `dead` is the state of a dead one."""
    for index in range(start, stop):
        window = first + index - start
        exponents[window] = new_exponents[index]
        states[window] = dead if exponents[window] == DEAD else SOUND
        if exponents[window] != DEAD and held[window] < level:
            copy_row(new_values, index, values, window)
            live[window] = held[window] = level


@borrowing
def _put_finer(
    new_values: Integers,
    base: int,
    level: int,
    first: int,
    values: Integers,
    exponents: Integers,
    live: Integers,
    held: Integers,
) -> None:
    """Copy refined windows into the store."""
    for index in range(len(new_values)):
        window = first + index
        if exponents[window] != DEAD and base <= held[window] < level:
            copy_row(new_values, index, values, window)
            held[window] = level

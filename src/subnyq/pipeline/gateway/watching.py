"""From a classifier's signs to the tables of beats and events, and to the evidence for them."""

import math

import numpy as np
from numpy.typing import NDArray

from subnyq.arrays import Doubles, Indices, Integers
from subnyq.columns import Columns
from subnyq.io.spans import EVENT_KINDS
from subnyq.pipeline import event_rules
from subnyq.pipeline.episode_rule import CERTAIN, CONTEXT, want
from subnyq.pipeline.event_rules import (
    BEAT,
    EVENT,
    HEART,
    MARKED,
    MOST_ROWS,
    TICKS,
    VENTRICULAR,
    start_heart,
)
from subnyq.pipeline.gateway.state import GatewayState
from subnyq.pipeline.gateway.store import Store
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.stages.beats import QUARTERS
from subnyq.pipeline.tables import Events

LOOK_BACK_S = 50
"""Evidence starts at most so long before its event is raised."""

WHOLE_S = 50
"""Of a longer pause, or slow or fast stretch, only this much and the end are fetched."""

_KINDS, _TYPES = np.array(EVENT_KINDS, object), np.array(["N", "V"], object)


class Watching:
    def __init__(self, model: Pipeline, state: GatewayState, store: Store, margin: int) -> None:
        recipe = model.recipe
        self._state, self._link, self._store = state.labelling, state.link, store
        self._window_s = window_s = recipe.signal.window_s
        self._rules = event_rules.rules_of(recipe.events, window_s)
        self._heart = state.labelling.heart.view(HEART)
        self._margin = margin
        self._whole, self.look_back = (math.ceil(own / window_s) for own in (WHOLE_S, LOOK_BACK_S))
        self._beats: list[bytes] = []  # NumPy is slow to make and to join structured arrays
        self._room = _room(recipe.link.report_every)
        self._events: list[NDArray[np.void]] = []

    @property
    def has_news(self) -> bool:
        return bool(self._beats or self._events)

    def take(self, signs: Integers, stop: int) -> None:
        """Follow the windows up to `stop`, of which these are the last signs."""
        first, last = self._state.watched, min(stop, self._link.clock)
        if last <= first:
            return
        rows, columns = self._store.rows(first, last), self._store.columns
        fits = MOST_ROWS * (last - first) <= len(self._room[0])
        beats, events = self._room if fits else _room(last - first)
        beat_count, event_count, is_open = event_rules.watch(
            signs[(first - stop) * QUARTERS :],
            columns["states"][rows],
            columns["quiet"][rows],
            self._rules,
            self._heart,
            beats,
            events,
        )
        self._state.watched = last
        self._beats.append(beats[:beat_count].tobytes())
        if event_count or self._link.marks:
            self._note(events[:event_count], last)
        if is_open:
            self._want([each for each in self._heart["events"][0] if each["is_open"]])

    def end(self, next_window: int) -> None:
        """Close what is open, and start afresh."""
        events = np.empty(MARKED, EVENT)
        self._note(events[: event_rules.close_all(self._heart, events)], next_window + 1)
        self._state.heart[:], self._state.watched = start_heart(next_window), next_window

    def release(self) -> Events:
        beats = np.frombuffer(b"".join(self._beats), BEAT)
        events = NO_ROWS["events"]
        if self._events:
            events = _event_table(np.concatenate(self._events, dtype=EVENT), self._window_s)
        self._beats, self._events = [], []
        return {"beats": _beat_table(beats, self._window_s), "events": events}

    def _note(self, events: NDArray[np.void], stop: int) -> None:
        """Keep events, among the button's presses before `stop`."""
        pressed = np.array(sorted(window for window in self._link.marks if window < stop), int)
        self._link.marks = [window for window in self._link.marks if window >= stop]
        marks = np.zeros(len(pressed), EVENT)
        marks["kind"], marks["start"] = MARKED, pressed * TICKS
        marks["end"] = marks["raised"] = marks["known"] = (pressed + 1) * TICKS
        events = np.concatenate([events, marks], dtype=EVENT)
        if len(events):
            self._events.append(events[np.argsort(events["known"], kind="stable")])
            self._want(list(events))

    def _want(self, events: list[np.void]) -> None:
        for event in events:
            start, stop = int(event["start"]) // TICKS, -(-int(event["end"]) // TICKS)
            oldest = max(int(event["raised"]) // TICKS - self.look_back, self._store.oldest)
            whole = stop if event["kind"] == VENTRICULAR else min(stop, start + self._whole)
            for first, last in [(start, whole), (stop - 1, stop)][: 2 - event["is_open"]]:
                rows = self._store.rows(max(first - self._margin, oldest), last + self._margin)
                want(self._store.columns["wanted"], rows.start, rows.stop, CONTEXT)


def _room(windows: int) -> tuple[NDArray[np.void], NDArray[np.void]]:
    """Return room for all the beats and events that so many windows can give."""
    return np.empty(MOST_ROWS * windows, BEAT), np.empty(MOST_ROWS * windows, EVENT)


def _beat_table(beats: NDArray[np.void], window_s: float) -> Columns:
    intervals = beats["interval"]
    columns = {
        "time_s": _seconds(beats["time"], window_s),
        "interval_s": np.where(intervals, _seconds(intervals, window_s), np.nan),
        "type": _TYPES[beats["is_ventricular"]],
    }
    return Columns.from_columns(columns)


def _event_table(events: NDArray[np.void], window_s: float) -> Columns:
    beating_s = np.where(events["beating"], _seconds(events["beating"], window_s), np.nan)
    columns = {
        "start_s": _seconds(events["start"], window_s),
        "end_s": np.where(events["is_open"], np.nan, _seconds(events["end"], window_s)),
        "kind": _KINDS[events["kind"]],
        "confidence": event_rules.confidence(events, CERTAIN) / CERTAIN,
        "rate_bpm": np.round(60 * events["intervals"] / beating_s, 1),
    }
    return Columns.from_columns(columns)


def _seconds(ticks: Indices, window_s: float) -> Doubles:
    seconds: Doubles = np.multiply(ticks, window_s / TICKS).round(6)
    return seconds


NO_ROWS: Events = {
    "beats": _beat_table(np.empty(0, BEAT), 1),
    "events": _event_table(np.empty(0, EVENT), 1),
}
"""Both tables, empty."""

"""Scores for pauses, slow and fast stretches and ventricular runs, where annotations allow."""

from collections.abc import Iterator

import numpy as np

from subnyq.arrays import Doubles, Flags
from subnyq.columns import join_spans, runs
from subnyq.evaluation.metrics import BEAT_MATCH_S, intervals, overlaps
from subnyq.io import Recording
from subnyq.io.datasets.dataset import Alarm
from subnyq.io.spans import (
    BRADYCARDIA,
    PAUSE,
    TACHYCARDIA,
    VENTRICULAR,
    VENTRICULAR_BEATS,
    is_ventricular,
)
from subnyq.pipeline.event_rules import LONGEST_SHARE
from subnyq.pipeline.settings import EventSettings
from subnyq.results.result import Result

ALARM_REACH_S = 16
"""An alarm is raised by an event of its kind that overlaps so many seconds before it."""

SUSTAINED_S = 5
"""A rhythm note counts as a ventricular run to be found if it lasts so long."""

NEAR_RATE = 0.95
"""A slow or fast stretch is not false if the annotated beats come so near to its rate."""


def count_events(
    result: Result, recording: Recording, settings: EventSettings
) -> Iterator[tuple[str, dict[str, float]]]:
    windows, duration_s = result.windows, result.summary["duration_s"]
    # A window in which nothing was measured has no waveform to give.
    lacking = windows[(~windows.reconstructed | windows.coarse) & (windows.level != "")]
    without_strip = np.column_stack([lacking.start_s, lacking.end_s])
    for kind, true, allowed in _truths(recording, settings):
        called = _called(result, kind)
        found = overlaps(true, called)
        own = called[overlaps(called, true) > 0]
        # Only a ventricular run is fetched whole, however long it is.
        parts = [own] if kind == VENTRICULAR else [own[:, [0, 0]], own[:, [1, 1]]]
        around = np.array([-1, 1]) * settings.margin_s
        bare = own[np.any([overlaps(part + around, without_strip) > 0 for part in parts], axis=0)]
        yield (
            kind,
            {
                "true": len(true),
                "found": int(np.count_nonzero(found)),
                "with_strip": int(((found > 0) & (overlaps(true, bare) == 0)).sum()),
                "called": len(called),
                "false": int((overlaps(called, allowed) == 0).sum()),
                "true_s": float(np.ptp(true, axis=1).sum()),
                "found_s": float(found.sum()),
                "seconds": duration_s,
            },
        )


def is_raised(result: Result, alarm: Alarm) -> bool:
    end_s = min(alarm.time_s, result.summary["duration_s"])
    return bool(
        overlaps(np.array([[end_s - ALARM_REACH_S, end_s]]), _called(result, alarm.kind))[0]
    )


def _called(result: Result, kind: str) -> Doubles:
    events = result.events["events"]
    own = events[events.kind == kind]
    return np.column_stack([own.start_s, own.end_s])


def _truths(
    recording: Recording, settings: EventSettings
) -> Iterator[tuple[str, Doubles, Doubles]]:
    """Yield each kind that can be judged: what must be found, and where a call is not false."""
    beats_s, symbols, spans = recording.beats(), recording.beat_types(), recording.annotations()
    noted = intervals(filter(is_ventricular, spans))
    true, allowed = noted[np.ptp(noted, axis=1) >= SUSTAINED_S], noted
    if symbols:
        is_wide = np.isin(symbols, VENTRICULAR_BEATS)
        count, rate = settings.ventricular_beats, settings.ventricular_bpm
        true = np.r_[true, _stretches(beats_s, count, is_wide, _rates(beats_s, count) > rate)]
        allowed = np.r_[allowed, _stretches(beats_s, 3, is_wide, _rates(beats_s, 3) > 0)]
    if symbols or any(span.note for span in spans):
        yield VENTRICULAR, _united(true), _united(allowed)
    if len(beats_s) < 2:
        return
    gaps = np.column_stack([beats_s, np.r_[beats_s[1:], max(recording.duration_s, beats_s[-1])]])
    gaps = gaps[overlaps(gaps, _united(noted)) == 0]  # flutter has no annotated beats
    excess_s = np.ptp(gaps, axis=1) - settings.pause_s
    yield PAUSE, gaps[excess_s > BEAT_MATCH_S], gaps[excess_s >= -BEAT_MATCH_S]
    every = np.ones(len(beats_s), bool)
    for kind, count, rate, power in (
        (BRADYCARDIA, settings.bradycardia_beats, settings.bradycardia_bpm, -1),
        (TACHYCARDIA, settings.tachycardia_beats, settings.tachycardia_bpm, 1),
    ):
        # A pause alone is no bradycardia that must be found, and no false one either.
        paced_s = np.cumsum(np.minimum(np.diff(beats_s, prepend=0), LONGEST_SHARE * 6 / rate))
        must, may = (
            _stretches(beats_s, count, every, (_rates(own, count) / rate) ** power > least)
            for own, least in (
                (paced_s if power < 0 else beats_s, 1 / NEAR_RATE),
                (beats_s, NEAR_RATE),
            )
        )
        yield kind, must[overlaps(must, _united(noted)) == 0], _united(np.r_[may, noted])


def _rates(beats_s: Doubles, count: int) -> Doubles:
    """Return the mean rate of the `count` beats from each on."""
    taken_s = beats_s[count - 1 :] - beats_s[: max(0, len(beats_s) + 1 - count)]
    return 60 * (count - 1) / np.maximum(taken_s, 1e-3)


def _stretches(beats_s: Doubles, count: int, counted: Flags, has_rate: Flags) -> Doubles:
    if not len(has_rate):
        return np.empty((0, 2))
    holds = has_rate & (np.convolve(counted, np.ones(count), "valid") == count)
    starts, stops = runs(holds)
    return _united(np.column_stack([beats_s[starts], beats_s[stops + count - 2]])[holds[starts]])


def _united(spans_s: Doubles) -> Doubles:
    """Join the intervals that overlap, and put them in order."""
    starts, ends = spans_s[np.argsort(spans_s[:, 0])].T
    ends = np.maximum.accumulate(ends)
    return join_spans(starts, ends, starts[1:] > ends[:-1])

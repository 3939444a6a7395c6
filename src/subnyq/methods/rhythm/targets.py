"""What the beat head should give, as (windows, quarters, outputs), with NaN where it isn't known.

A strip's time axis is given by the time at which it starts, and the time that a window covers.
"""

import numpy as np

from subnyq.arrays import Doubles, Floats, Indices
from subnyq.columns import runs
from subnyq.jit import compiled
from subnyq.methods.rhythm import beats as head
from subnyq.pipeline.stages.beats import (
    NOISE,
    PEAK,
    QUARTERS,
    STEPS,
    VENTRICULAR_BEAT,
    VENTRICULAR_RHYTHM,
)
from subnyq.training.beats import ATRIAL, UNTYPED, VENTRICULAR, Beats

SPREAD = 1.1
"""The deviation of a beat's bell, in steps. Its top places the beat between steps."""


def mark_beats(targets: Floats, beats: Beats, start_s: float, window_s: float) -> None:
    steps = (beats.times_s - start_s) / window_s * QUARTERS * STEPS - 0.5
    _mark_beats(targets.reshape(-1, head.OUTPUTS), steps, beats.kinds)


def mark_no_beats(targets: Floats, noise: float) -> None:
    targets[:] = np.nan
    targets[..., head.BEAT] = targets[..., VENTRICULAR_RHYTHM] = 0
    targets[..., NOISE] = noise


def mark_ventricular(targets: Floats, spans_s: Doubles, start_s: float, window_s: float) -> None:
    """Flutter has no annotated beats, so where a run has none, they are unknown."""
    rows = targets.reshape(-1, head.OUTPUTS)
    rows[:, VENTRICULAR_RHYTHM] = 0
    spans = np.rint((spans_s - start_s) / window_s * QUARTERS).astype(int).clip(0, len(rows))
    for first, stop in spans[spans[:, 0] < spans[:, 1]]:
        rows[first:stop, VENTRICULAR_RHYTHM] = 1
        if not (rows[first + 1 : stop - 1, head.BEAT] > 0.5).any():
            rows[first:stop, head.BEAT] = np.nan


def ventricular_runs(beats: Beats) -> Doubles:
    """Return the starts and ends of three or more ventricular beats in a row, at over 100."""
    starts, stops = runs(beats.kinds)
    spans_s = np.column_stack([beats.times_s[starts], beats.times_s[stops - 1]])
    is_fast = np.ptp(spans_s, axis=1) < 0.6 * (stops - starts - 1)
    is_run = (beats.kinds[starts] == VENTRICULAR) & (stops - starts > 2) & is_fast
    found: Doubles = spans_s[is_run] + np.array([-0.15, 0.3])
    return found


@compiled
def _mark_beats(rows: Floats, steps: Doubles, kinds: Indices) -> None:
    rows[:, :STEPS] = 0
    for beat, place in enumerate(steps):
        for step in range(max(0, int(place) - 3), min(int(place) + 5, len(rows) * STEPS)):
            row, column = divmod(step, STEPS)
            bell = np.exp(-0.5 * ((step - place) / SPREAD) ** 2)
            rows[row, column] = max(rows[row, column], bell)
            if bell > 0.3 and kinds[beat] != UNTYPED:
                half = 2 * column // STEPS
                rows[row, VENTRICULAR_BEAT + half] = kinds[beat] == VENTRICULAR
                rows[row, PEAK + half] = kinds[beat] == ATRIAL

"""Annotated heartbeats, as training uses them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from subnyq.arrays import Doubles, Indices
from subnyq.columns import Columns
from subnyq.evaluation.cases import Case, Truth
from subnyq.io import Recording
from subnyq.io.spans import VENTRICULAR_BEATS

NORMAL, ATRIAL, VENTRICULAR, UNTYPED, BLOCKED = range(5)
"""Kinds of beat. An atrial one is early, and a blocked one is a P wave alone."""

_KINDS = (
    dict.fromkeys("NLRBej/f", NORMAL)
    | dict.fromkeys("AaJS", ATRIAL)
    | dict.fromkeys(VENTRICULAR_BEATS, VENTRICULAR)
)


@dataclass
class Beats(Columns):
    times_s: Doubles
    kinds: Indices

    @classmethod
    def of(cls, recording: Recording) -> Self:
        times_s, symbols = recording.beats(), recording.beat_types()
        kinds = [_KINDS.get(symbol, UNTYPED) for symbol in symbols] or [UNTYPED] * len(times_s)
        return cls(times_s, np.array(kinds, np.int64))

    def between(self, start_s: float, end_s: float) -> Self:
        return self[slice(*np.searchsorted(self.times_s, (start_s, end_s)))]


class BeatTimes(NamedTuple):
    """One person's beats, from a recording that has no signal."""

    beats: Beats
    labels: Indices  # of each beat's rhythm

    @classmethod
    def of(cls, case: Case, classes: Sequence[str]) -> Self:
        beats = Beats.of(case.open())
        return cls(beats, Truth(case.spans, classes).over(beats.times_s, beats.times_s, 1))

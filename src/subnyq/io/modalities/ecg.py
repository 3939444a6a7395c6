"""The electrocardiogram."""

import re
from collections.abc import Mapping

import numpy as np

from subnyq.arrays import Doubles, Flags, Floats
from subnyq.io.conventions.vocabulary import words
from subnyq.io.modalities.base import Expected, Modality, UnitFault, swing_fault, swings

_PREFIXES = re.compile(r"e[ck]g|lead")
_NAMES = re.compile(r"e[ck]g|\belectrocardio")
# Limb, chest, modified, bipolar Holter and EASI leads.
_LEADS = re.compile(r"(ml|d)?i{1,3}|(ml|d)[1-3]|av[rlf]|m?v\d?r?|(mcl|cm|cc|cs)\d|es|as|ai")
# These need no unit to be known for leads. `V1` is also what R calls a nameless column.
_PLAIN_LEADS = re.compile(r"(ml)?i{2,3}|mli|av[rlf]")

SLOPE_S = 0.008
QRS_KURTOSIS = 4
"""Slopes have a kurtosis of 3 in noise and 1.5 in mains hum, and far more where there are beats."""

SMALLEST_QRS_MV = 0.02
USUAL_QRS_MV = 0.05, 20
FEWEST_SEGMENTS = 3
PLAUSIBLE_SHARE = 0.05


class Ecg(Modality):
    name = "ECG"
    fastest_hz = 32_768
    is_rivalled = True

    def matches(self, name: str, unit: str) -> bool:
        names = _LEADS if unit == "mV" or "lead" in name.casefold() else _PLAIN_LEADS
        return bool(names.fullmatch(self.canonical(name)) or _NAMES.search(words(name)))

    def canonical(self, name: str) -> str:
        """`ECG Lead II` and `ii` are one lead."""
        plain = super().canonical(name)
        lead = _PREFIXES.sub("", plain)
        return lead if _LEADS.fullmatch(lead) else plain

    def quality(self, segments: Floats, rate_hz: float, flat_below: float) -> Floats:
        live = super().quality(segments, rate_hz, flat_below)
        return live * np.where(_has_beats(segments, rate_hz), np.float32(1), np.float32(0.25))

    def check_unit(
        self, signals: Mapping[Modality, Floats], rate_hz: float, unit: str, expected: Expected
    ) -> UnitFault | None:
        """Go by the heartbeats: a lead that has come off may show noise of any size."""
        if not expected.swing or unit != "mV":
            return super().check_unit(signals, rate_hz, unit, expected)
        least, most = max(expected.swing[0], SMALLEST_QRS_MV), expected.swing[1]
        sizes = swings(signals[self])
        beats = sizes[_has_beats(signals[self], rate_hz)]
        if len(beats) < min(FEWEST_SEGMENTS, len(sizes) / 2):
            fault = swing_fault(sizes[sizes > max(least, expected.flat_below)], unit, expected)
            return fault and fault._replace(factors=None)
        if np.mean((least <= beats) & (beats <= most)) >= PLAUSIBLE_SHARE:
            return None
        size = float(np.median(beats))
        return UnitFault(
            f"the heartbeats are {size:.3g} mV high, and the model takes {least:g} to {most:g}",
            "Convert the values to mV",
            (USUAL_QRS_MV[0] / size, USUAL_QRS_MV[1] / size),
        )

    def units_per_centimetre(self, swing: float) -> float:
        return 1.0


def _has_beats(segments: Floats, rate_hz: float) -> Flags:
    """Whether each segment has spikes that last some samples, unlike an ADC's flicker."""
    lag, lead = max(1, round(SLOPE_S * rate_hz)), segments[..., 0]
    with np.errstate(invalid="ignore", over="ignore"):
        energies = np.square(lead[:, lag:] - lead[:, :-lag], dtype=float)
        mean, centred = energies.mean(axis=1), lead - lead.mean(axis=1, dtype=float, keepdims=True)
        spiky = _mean_square(energies) > QRS_KURTOSIS * mean**2
        found: Flags = spiky & (mean < 1.4 * _mean_square(centred))
    return found


def _mean_square(rows: Doubles) -> Doubles:
    means: Doubles = np.vecdot(rows, rows) / rows.shape[1]
    return means

"""Accelerometers and gyroscopes, whose units show in the physics that they share."""

from collections.abc import Mapping

import numpy as np

from subnyq.arrays import Floats
from subnyq.io.modalities.base import Expected, Modality, UnitFault, swings

GRAVITY_G = 0.5, 3.0
FASTEST_TURN = 40
"""In rad/s, past the 2,000 degrees a second that wearable gyroscopes can measure."""

DEGREE = float(np.radians(1))
CLEAR_TILT = 0.3  # rad
BRISK_G = 0.5
FEWEST_SEGMENTS = 2


class Motion(Modality):
    fastest_hz = 8000
    prefix = ""

    @property
    def axes(self) -> list[str]:
        return [f"{self.prefix}_{axis}" for axis in "xyz"]

    def matches(self, name: str, unit: str) -> bool:
        return name.startswith(f"{self.prefix}_")


class Acceleration(Motion):
    name = "acceleration"
    prefix = "acc"

    def check_unit(
        self, signals: Mapping[Modality, Floats], rate_hz: float, unit: str, expected: Expected
    ) -> UnitFault | None:
        if not expected.gravity:
            return super().check_unit(signals, rate_hz, unit, expected)
        live = signals[self][swings(signals[self]) > expected.flat_below]
        if not len(live) or live.shape[2] != 3:
            return None
        low, size, high = np.percentile(np.linalg.norm(live.mean(axis=1), axis=1), (25, 50, 75))
        if GRAVITY_G[0] <= size <= GRAVITY_G[1]:
            return None
        evidence = f"the steady acceleration is {size:.3g} g, where gravity gives 1 g"
        # Gravity in any unit is much the same all the time. What is left without it is not.
        if size < GRAVITY_G[0] and high >= 1.3 * low:
            return UnitFault(evidence, _GRAVITY_REMOVED)
        counts = "The values are likely raw counts; convert them to g"
        remedy = counts if size > 1 else _GRAVITY_REMOVED
        return UnitFault(evidence, remedy, (0.7 / size, 1.6 / size))


_GRAVITY_REMOVED = "Gravity was likely removed; export the total acceleration, with gravity"


class Rotation(Motion):
    name = "rotation"
    prefix = "gyro"

    def check_unit(
        self, signals: Mapping[Modality, Floats], rate_hz: float, unit: str, expected: Expected
    ) -> UnitFault | None:
        if not expected.gravity:
            return super().check_unit(signals, rate_hz, unit, expected)
        live = swings(signals[self]) > 0
        if not live.any():
            return None
        turns = signals[self][live]
        peaks = np.abs(turns).max(axis=(1, 2))
        fast = float(np.percentile(peaks, 95))
        counts = "The values are likely raw counts; convert them to rad/s"
        if fast > FASTEST_TURN:
            evidence = f"the gyroscope often passes {FASTEST_TURN} rad/s"
            return UnitFault(evidence, counts, (0.3 / fast, FASTEST_TURN / fast))
        forces = next((signals[each] for each in signals if isinstance(each, Acceleration)), None)
        if forces is None or not forces.shape[2] == turns.shape[2] == 3:
            return None
        forces = forces[live]
        with np.errstate(invalid="ignore", divide="ignore"):
            gravity = forces.mean(axis=1, keepdims=True)
            weight = np.linalg.norm(gravity, axis=2, keepdims=True)
            seen = swings(forces / weight)
            # A turn about a level axis tilts gravity by its angle. The mean may be a bias.
            level = np.cross(turns - turns.mean(axis=1, keepdims=True), gravity / weight)
            tilts = swings((level.cumsum(axis=1) / rate_hz).astype(np.float32))
        tilted, brisk = (tilts > CLEAR_TILT) & (seen > 0), seen > BRISK_G
        if tilted.sum() >= FEWEST_SEGMENTS and np.median(tilts[tilted] / seen[tilted]) > 10:
            evidence = "the gyroscope turns far more than the accelerometer tilts"
            return UnitFault(evidence, counts, (DEGREE / 1.1, DEGREE * 1.1))
        if brisk.sum() >= FEWEST_SEGMENTS and 0.008 < np.median(peaks[brisk] / seen[brisk]) < 0.09:
            evidence = "the gyroscope hardly turns during brisk movement"
            # A vehicle shakes without turning too, so this counts only if another unit fits.
            return UnitFault(evidence, "", (1 / DEGREE / 1.1, 1.1 / DEGREE))
        return None

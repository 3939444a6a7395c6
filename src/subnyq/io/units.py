"""Conversion of the units that files name to mV, g and rad/s."""

import math
import re
import unicodedata

GRAVITY = 9.80665

SENSOR_OF_UNIT = {"g": "acc", "rad/s": "gyro"}

_CONVERSIONS = {
    spelling: (unit, factor)
    for unit, factor, spellings in [
        ("mV", 1e3, "v volt volts"),
        ("mV", 1.0, "mv millivolt millivolts"),
        ("mV", 1e-3, "uv μv microvolt microvolts"),
        ("mV", 1e-6, "nv nanovolt nanovolts"),
        ("g", 1.0, "g gs"),
        ("g", 1e-3, "mg"),
        ("g", 1 / GRAVITY, "m/s2 m/s/s m/sec2 ms-2 ms2 mps2"),
        ("rad/s", 1.0, "rad/s rad/sec rads-1 rads radians/s"),
        ("rad/s", math.pi / 180, "deg/s deg/sec degrees/s degrees/sec °/s °/sec º/s dps"),
        ("rad/s", math.pi / 180e3, "mdps"),
    ]
    for spelling in spellings.split()
}

_USUAL = {
    "mV": ("mV", "uV", "V", "nV"),
    "g": ("g", "m/s2", "mg"),
    "rad/s": ("rad/s", "deg/s", "mdps"),
}

_SECONDS = {
    spelling: seconds
    for seconds, spellings in [
        (3600.0, "h hours"),
        (60.0, "min minutes"),
        (1.0, "s sec secs second seconds"),
        (1e-3, "ms msec millis millisecond milliseconds"),
        (1e-6, "us μs usec micros microseconds"),
        (1e-9, "ns nsec nanos nanoseconds"),
    ]
    for spelling in spellings.split()
}


def standard_unit(unit: str) -> tuple[str, float]:
    """The standard unit and the factor that leads to it. An unknown unit stays as it is."""
    return _CONVERSIONS.get(_spelling(unit), (unit, 1.0))


def find_unit(unit: str, least: float, most: float) -> str | None:
    """Return a unit of the same quantity that is from `least` to `most` times `unit`."""
    standard, factor = standard_unit(unit)
    for other in _USUAL.get(standard, ()):
        if least <= (ratio := standard_unit(other)[1] / factor) <= most:
            return None if math.isclose(ratio, 1) else other
    return None


def is_known_unit(unit: str) -> bool:
    return _spelling(unit) in _CONVERSIONS


def time_unit(unit: str) -> float:
    """The seconds in `unit`, or 0 if it is no unit of time."""
    return _SECONDS.get(_spelling(unit), 0.0)


def _spelling(unit: str) -> str:
    # NFKC makes one character of the two that mean micro, and a digit of a superscript.
    return re.sub(r"[\s^·()]", "", unicodedata.normalize("NFKC", unit).lower()).replace("−", "-")

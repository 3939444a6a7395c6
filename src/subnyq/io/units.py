"""Conversion of the units that files name to mV, g and rad/s."""

import math
import re
import unicodedata

_GRAVITY = 9.80665

_CONVERSIONS = {
    spelling: (unit, factor)
    for unit, factor, spellings in [
        ("mV", 1e3, "v volt volts"),
        ("mV", 1.0, "mv millivolt millivolts"),
        ("mV", 1e-3, "uv μv microvolt microvolts"),
        ("mV", 1e-6, "nv nanovolt nanovolts"),
        ("g", 1.0, "g"),
        ("g", 1e-3, "mg"),
        ("g", 1 / _GRAVITY, "m/s2 m/s/s m/sec2 ms-2"),
        ("rad/s", 1.0, "rad/s rad/sec rads-1"),
        ("rad/s", math.pi / 180, "deg/s deg/sec degrees/s °/s dps"),
        ("rad/s", math.pi / 180e3, "mdps"),
    ]
    for spelling in spellings.split()
}


def standard_unit(unit: str) -> tuple[str, float]:
    """The standard unit and the factor that leads to it. An unknown unit stays as it is."""
    # NFKC makes one character of the two that mean micro, and a digit of a superscript.
    spelling = re.sub(r"[\s^]", "", unicodedata.normalize("NFKC", unit).lower())
    return _CONVERSIONS.get(spelling, (unit, 1.0))

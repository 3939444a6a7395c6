"""What a classifier that finds beats hands to the gateway: a row of signs for each quarter window.

All but the last are log odds, in sixteenths. The gateway makes beats and events of them.
"""

QUARTERS = 4
STEPS = 8
"""Places in a quarter at which a beat may peak."""

PER_LOGIT = 16

BEAT = 0
"""A column for each step: a beat is there."""

VENTRICULAR_BEAT = BEAT + STEPS
"""A column for each half: a beat there is ventricular."""

VENTRICULAR_RHYTHM = VENTRICULAR_BEAT + 2
NOISE = VENTRICULAR_RHYTHM + 1
"""Beats can't be told."""

PEAK = NOISE + 1
"""The signal's largest swing from its baseline, in sixteenths of a count."""

SIGNS = PEAK + 1

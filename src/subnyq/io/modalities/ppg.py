"""The photoplethysmogram."""

import re

from subnyq.io.conventions.vocabulary import words
from subnyq.io.modalities.base import Modality

_NAMES = re.compile(r"\b(ppg|bvp|(photo)?pleth\w*|pulse wave)\d*\b")


class Ppg(Modality):
    name = "PPG"
    fastest_hz = 16_000
    is_rivalled = True

    def matches(self, name: str, unit: str) -> bool:
        return bool(_NAMES.search(words(name)))

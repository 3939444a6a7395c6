"""Acceleration from phones that report gravity and the rest apart."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from subnyq.arrays import Floats
from subnyq.io.source import Source, Unlabelled


class TotalAcceleration(Unlabelled):
    """A source with `acc_*` in the place of `linear_acc_*`, and gravity added if it is there."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.duration_s, self.start, self.files = source.duration_s, source.start, source.files
        self.channels = tuple(
            replace(each, name=each.name.replace("linear_acc_", "acc_")) for each in source.channels
        )
        self._gravity = {
            index: source.channels.index(gravity)
            for index, each in enumerate(source.channels)
            if each.name.startswith("linear_acc_")
            and (gravity := replace(each, name=f"gravity_{each.name[-1]}")) in source.channels
        }
        state = "gravity was added to" if self._gravity else "gravity is missing from"
        self.notes = (*source.notes, f"{state} the acceleration")

    def chunks(self, channels: Sequence[int], seconds: float) -> Iterator[list[Floats]]:
        needed = [*channels, *self._gravity.values()]
        for chunk in self._source.chunks(needed, seconds):
            found = dict(zip(needed, chunk, strict=True))
            yield [
                np.add(found[each], found[self._gravity[each]])
                if each in self._gravity
                else found[each]
                for each in channels
            ]


def with_total_acceleration(source: Source) -> Source:
    names = [channel.name for channel in source.channels]
    return TotalAcceleration(source) if "linear_acc_x" in names and "acc_x" not in names else source

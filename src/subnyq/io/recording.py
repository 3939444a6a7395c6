"""A recording: signals in standard units at any rate, whatever holds them."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from subnyq.arrays import Doubles, Floats
from subnyq.errors import SubnyqError
from subnyq.io.channels import Channel, ChannelChoice, find_channels, sensor_of
from subnyq.io.conventions.headings import axis_names
from subnyq.io.limits import check_rate, check_size
from subnyq.io.modalities import ACCELERATION, ROTATION
from subnyq.io.resample import Resampler
from subnyq.io.source import ArraySource, Source
from subnyq.io.spans import Span
from subnyq.io.units import SENSOR_OF_UNIT, standard_unit

_BLOCK_VALUES = 1 << 19


class Recording:
    """Channels in mV, g or rad/s, read on demand. Get one from `read` or `from_array`.

    `files` are all that its signals are read from. `notes` say what reading assumed or left out.
    `stored_units` are the units before conversion. `is_picked` says that `channel` chose them.
    """

    def __init__(
        self,
        source: Source,
        *,
        name: str,
        path: Path | None = None,
        channel: ChannelChoice | None = None,
        unit: str | Sequence[str] | None = None,
    ) -> None:
        self.name = name
        self.path = path
        self.duration_s = source.duration_s
        self.start = source.start
        self.files = source.files
        self.notes = source.notes
        self._source = source
        self._kept = list(range(len(source.channels)))
        if channel is not None:
            self._kept = find_channels(source.channels, channel, self.origin)
        stored = [source.channels[index] for index in self._kept]
        if len(stored) < len(source.channels) and len(stored) >= 3:
            # The axes that were chosen become the ones that a model reads.
            names = axis_names([(each.name, each.unit) for each in stored])
            stored = [replace(each, name=name) for each, name in zip(stored, names, strict=True)]
        self.notes = (*self.notes, *_second_sensors(stored))
        self.is_picked = channel is not None
        self.stored_units = _units(stored, unit, self.origin)
        conversions = [standard_unit(each) for each in self.stored_units]
        self._factors = [np.float32(factor) for _, factor in conversions]
        self.channels = tuple(
            Channel(each.name, standard, each.rate_hz)
            for each, (standard, _) in zip(stored, conversions, strict=True)
        )

    @classmethod
    def from_array(
        cls,
        samples: ArrayLike,
        *,
        rate_hz: float,
        unit: str | Sequence[str],
        channels: Sequence[str] | None = None,
        name: str = "array",
        annotations: Iterable[Span] = (),
        beats: ArrayLike = (),
        start: datetime | None = None,
    ) -> Self:
        """Wrap (samples,) or (samples, channels), with NaN where invalid. `channels` are names."""
        values = np.asarray(samples, dtype=np.float32)
        if values.ndim == 1:
            values = values[:, None]
        if values.ndim != 2:
            raise SubnyqError(f"{name}: has shape {values.shape}. Give (samples, channels).")
        length, width = values.shape
        check_rate(rate_hz, name)
        check_size(width, length / rate_hz, name)
        if channels is None:
            channels = [f"channel {index}" for index in range(width)]
        if len(channels) != width:
            raise SubnyqError(
                f"{name}: has {width} channels but {len(channels)} names. Give one name a column."
            )
        stored = tuple(Channel(each, "", float(rate_hz)) for each in channels)
        source = ArraySource(values, stored, tuple(annotations), np.asarray(beats, float), start)
        return cls(source, name=name, unit=unit)

    @property
    def origin(self) -> str:
        """What messages call this recording."""
        return str(self.path or self.name)

    def blocks(self, channels: Sequence[int], rate_hz: float) -> Iterator[Floats]:
        """Successive (samples, channels) blocks at `rate_hz`, NaN where invalid."""
        resamplers = [Resampler(self.channels[index].rate_hz, rate_hz, 1) for index in channels]

        def resampled() -> Iterator[list[Floats]]:
            for chunk in self._chunks(channels, rate_hz):
                yield [each.push(values) for each, values in zip(resamplers, chunk, strict=True)]
            yield [each.finish() for each in resamplers]

        # Channels stored at different rates leave their filters at different times.
        waiting = [np.empty((0, 1), np.float32)] * len(channels)
        for columns in resampled():
            waiting = [
                np.concatenate([old, new]) if len(old) else new
                for old, new in zip(waiting, columns, strict=True)
            ]
            if ready := min(len(column) for column in waiting):
                yield np.hstack([column[:ready] for column in waiting])
                waiting = [column[ready:] for column in waiting]

    def samples(self, channels: Sequence[int], rate_hz: float) -> Floats:
        """All of `blocks` as one array."""
        return np.concatenate(list(self.blocks(channels, rate_hz)))

    def annotations(self) -> tuple[Span, ...]:
        """The labelled stretches in time order; empty if there are none."""
        return self._source.annotations()

    def beats(self) -> Doubles:
        """The times of annotated heartbeats, in seconds."""
        return self._source.beats()

    def beat_types(self) -> tuple[str, ...]:
        """WFDB's symbol for each of `beats`, such as N or V; empty if the types are not known."""
        return self._source.beat_types()

    def digest(self) -> str:
        """A hash of every stored sample. Names, place, format and `channel=` don't change it."""
        everything = range(len(self._source.channels))
        hashes = [hashlib.sha256() for _ in everything]
        for chunk in self._source.chunks(everything, self._chunk_seconds()):
            for running, values in zip(hashes, chunk, strict=True):
                running.update(np.ascontiguousarray(values).data)
        return hashlib.sha256(b"".join(each.digest() for each in hashes)).hexdigest()[:32]

    def describe(self) -> dict[str, Any]:
        """Plain data for `info --json`. A channel with no valid sample has the mean None."""
        sums, counts = np.zeros((2, len(self.channels)))
        for chunk in self._chunks(range(len(self.channels))):
            for index, values in enumerate(chunk):
                valid = values[np.isfinite(values)]
                sums[index] += valid.sum(dtype=np.float64)
                counts[index] += len(valid)
        return {
            "duration_s": self.duration_s,
            "notes": list(self.notes),
            "channels": [
                {**vars(channel), "mean": float(total / count) if count else None}
                for channel, total, count in zip(self.channels, sums, counts, strict=True)
            ],
        }

    def __repr__(self) -> str:
        names = ", ".join(channel.name for channel in self.channels)
        return f"<Recording {self.name}: {self.duration_s:g} s of {names}>"

    def _chunks(self, channels: Sequence[int], rate_hz: float = 0) -> Iterator[list[Floats]]:
        stored = [self._kept[index] for index in channels]
        factors = [self._factors[index] for index in channels]
        for chunk in self._source.chunks(stored, self._chunk_seconds(rate_hz * len(channels))):
            pairs = zip(chunk, factors, strict=True)
            yield [values if factor == 1 else values * factor for values, factor in pairs]

    def _chunk_seconds(self, values_out_hz: float = 0) -> float:
        # Formats interleave their channels, so reading one decodes them all.
        values_in_hz = sum(channel.rate_hz for channel in self._source.channels)
        return _BLOCK_VALUES / max(values_in_hz, values_out_hz)


def _second_sensors(channels: Sequence[Channel]) -> list[str]:
    others = [each for each in channels if each.modality not in (ACCELERATION, ROTATION)]
    if len(others) in (0, len(channels)):
        return []
    spelled = axis_names([(each.name, each.unit) for each in others])
    twins = [each.name for each, name in zip(others, spelled, strict=True) if name != each.name]
    return [f"the first motion sensor is used; --channel can pick {','.join(twins)}"] * bool(twins)


def _units(channels: Sequence[Channel], unit: str | Sequence[str] | None, origin: str) -> list[str]:
    """One unit a channel: the file's, or those given, by sensor or else evenly in order."""
    if unit is None:
        return [channel.unit for channel in channels]
    given = unit.split(",") if isinstance(unit, str) else unit
    by_sensor = {SENSOR_OF_UNIT.get(standard_unit(each)[0]): each.strip() for each in given}
    sensors = [sensor_of(channel.name) for channel in channels]
    if len(by_sensor) == len(given) and by_sensor.keys() <= set(sensors):
        return [
            by_sensor.get(sensor, channel.unit)
            for sensor, channel in zip(sensors, channels, strict=True)
        ]
    if not given or len(channels) % len(given):
        raise SubnyqError(
            f"{origin}: {len(given)} units don't fit {len(channels)} channels. "
            "Pass --unit with one unit for all, or one a sensor."
        )
    return [each.strip() for each in given for _ in range(len(channels) // len(given))]

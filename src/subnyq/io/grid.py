"""Stamped rows as evenly spaced samples."""

import math
from bisect import bisect_right
from dataclasses import dataclass

import numpy as np

from subnyq.arrays import Floats
from subnyq.io.stamped import Piece, StampedRows


@dataclass(frozen=True)
class _Place:
    """The samples that a piece fills. Its rows are copied if `base`, its first row's, is set."""

    piece: Piece
    first: int
    stop: int
    base: int | None


class Grid:
    """Sample k lies at `origin_s + k / rate`. Even rows keep their values; gaps are NaN.

    `origin_s` and `end_s` may lie beyond the rows. The nearest row holds over what is too short
    to be a gap, since a device's sensors never start and stop at quite the same time.
    """

    def __init__(self, rows: StampedRows, origin_s: float, end_s: float) -> None:
        self._rows, self._origin_s = rows, origin_s
        self._places: list[_Place] = []
        self.length = 0
        pieces = rows.pieces
        for piece, following in zip(pieces, [*pieces[1:], None], strict=True):
            start, end = self._position(piece.first_s), self._position(piece.last_s)
            base = self.length - 1 if piece.joined else max(self.length, round(start))
            first = base + piece.joined
            fits = piece.even and max(abs(start - base), abs(end - base - piece.count + 1)) < 1
            if fits:
                stop = base + piece.count
            else:
                stop = 1 + (math.floor(end) if following and following.joined else round(end))
            if piece is pieces[0] and piece.first_s - origin_s <= rows.gap_s:
                first = 0
            if not following and 0 < end_s - piece.last_s <= rows.gap_s:
                stop = max(stop, round(self._position(end_s)) + 1)
            self.length = max(first, stop)
            self._places.append(_Place(piece, first, self.length, base if fits else None))

    def read(self, first: int, stop: int, width: int) -> Floats:
        samples = np.full((stop - first, width), np.nan, np.float32)
        index = bisect_right(self._places, first, key=lambda place: place.stop)
        while index < len(self._places) and (place := self._places[index]).first < stop:
            low, high = max(first, place.first), min(stop, place.stop)
            samples[low - first : high - first] = self._fill(place, low, high)
            index += 1
        return samples

    def _position(self, time_s: float) -> float:
        return (time_s - self._origin_s) * self._rows.rate_hz

    def _fill(self, place: _Place, low: int, high: int) -> Floats:
        piece = place.piece
        times, values = self._rows.load(piece)
        if place.base is not None:
            return values.take(np.arange(low - place.base, high - place.base), 0, mode="clip")
        if times is None:
            times = np.linspace(piece.first_s, piece.last_s, piece.count)
        # Rounded, so that a row on the grid is taken as it is, whatever its neighbours hold.
        positions = np.round((times - self._origin_s) * self._rows.rate_hz, 3)
        wanted = np.arange(low, high)
        return np.column_stack([np.interp(wanted, positions, column) for column in values.T])

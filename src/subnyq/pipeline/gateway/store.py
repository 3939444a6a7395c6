"""The gateway's recent windows, by their number. Those that never came are missing."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from subnyq.pipeline.episode_rule import NO_SCORE, UNWANTED
from subnyq.pipeline.event_rules import LOST
from subnyq.pipeline.gateway.state import StoreState
from subnyq.pipeline.measurements import MISSING, Measurements

SPARE = 48
"""Windows allocated ahead. With fewer, the store is copied more often; with more, a ward swells."""

NEVER = -(1 << 30)


def empty_store(
    width: int, code_size: int, named: Mapping[str, float | str], first: int
) -> StoreState:
    """Each blank holds one value throughout."""
    numbers = {
        "exponents": 0,
        "live": MISSING,  # the level as first sent, which is all that the classifier sees
        "held": MISSING,  # the level after refinement
        "asked": NEVER,  # when refinement was last asked for
        "states": LOST,
        "quiet": 0,  # how many of its quarters are, beside the beats before it
        "scores": NO_SCORE,
        "wanted": UNWANTED,
    }
    blank: dict[str, NDArray[Any]] = {name: np.full(1, numbers[name], np.int32) for name in numbers}
    blank["values"] = np.zeros((1, width), np.int32)
    # The likeliest label that is not flagged, then the likeliest that is. Unreadable is the last.
    blank["labels"], blank["confidence"] = (
        np.full((1, 2), -1, np.int32),
        np.ones((1, 2), np.float32),
    )
    blank["called"], blank["flagged"] = np.zeros((2, 1), bool)  # at first, and in the end
    blank["codes"] = np.zeros((1, code_size), np.float32)
    blank |= {f"column {name}": filled(value, 1) for name, value in named.items()}
    return StoreState(blank, {name: row[:0] for name, row in blank.items()}, first, first)


def filled(value: float | str, count: int) -> NDArray[Any]:
    return np.full(count, value, object if isinstance(value, str) else np.float32)


class Store:
    def __init__(self, state: StoreState) -> None:
        self._state = state
        self.columns = state.columns

    @property
    def oldest(self) -> int:
        return self._state.needed

    @property
    def base(self) -> int:
        """The window in row 0, until the next call of `rows`."""
        return self._state.base

    def rows(self, first: int, stop: int) -> slice:
        """Return where these windows lie in `columns`, until the next call."""
        state = self._state
        assert first >= state.needed or first >= stop, "a forgotten window was asked for"
        if stop - state.base > len(self.columns["live"]):
            self._grow(stop)
        return slice(first - state.base, stop - state.base)

    def measurements(self, first: int, stop: int, levels: str) -> Measurements:
        """Return these windows at their `live` level, or at the one `held`."""
        rows, columns = self.rows(first, stop), self.columns
        return Measurements(
            columns["values"][rows], columns["exponents"][rows], columns[levels][rows]
        )

    def forget(self, before: int) -> None:
        self._state.needed = max(self._state.needed, before)

    def trim(self, stop: int) -> None:
        """Keep only the windows that are needed, up to `stop`."""
        state = self._state
        kept = slice(state.needed - state.base, stop - state.base)
        self.columns.update({name: column[kept] for name, column in self.columns.items()})
        state.base = state.needed

    def _grow(self, stop: int) -> None:
        state = self._state
        dropped = state.needed - state.base
        kept = max(0, len(self.columns["live"]) - dropped)
        size = stop - state.needed + max(SPARE, kept // 2)
        for name, blank in state.blank.items():
            column = np.empty((size, *blank.shape[1:]), blank.dtype)
            column[:kept], column[kept:] = (
                self.columns[name][dropped:],
                blank.flat[0] if blank.size else 0,
            )
            self.columns[name] = column
        state.base = state.needed

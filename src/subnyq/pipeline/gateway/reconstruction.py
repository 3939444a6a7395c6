"""From windows for which no more rows can come to their table rows and waveforms."""

import numpy as np

from subnyq.arrays import Flags
from subnyq.columns import runs
from subnyq.pipeline.episode_rule import CONTEXT, UNWANTED
from subnyq.pipeline.gateway.outputs import place_events
from subnyq.pipeline.gateway.state import GatewayState
from subnyq.pipeline.gateway.store import Store, filled
from subnyq.pipeline.measurements import MISSING
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.tables import WINDOW_COLUMNS, Events, Stretch, Windows


class Reconstruction:
    def __init__(
        self, model: Pipeline, state: GatewayState, store: Store, own: dict[str, float | str]
    ) -> None:
        """`own` are the columns that the gateway adds."""
        reconstruct = state.reconstruct
        self.events: list[Events] = []
        self.decoder = None if reconstruct == "none" else model.decoder
        self.context = self.decoder.context if self.decoder else 0
        self._state, self._store, self._signal = state.reconstruction, store, model.recipe.signal
        sensor, settings = model.sensor, model.recipe.decoder
        self._sensor, self._least = sensor, UNWANTED if reconstruct == "all" else CONTEXT
        self._level_names = np.array([*(level.name for level in sensor.levels), ""], object)
        self._is_coarse = sensor.nominal_rows < (settings.coarse_below if settings else 0)
        self._named = {**model.classifier.columns, **(self.decoder.columns if self.decoder else {})}
        self._named |= own

    def settle(self, stop: int, labels: dict[str, np.ndarray]) -> tuple[Windows, list[Stretch]]:
        """Close the windows up to `stop`, which have these labels."""
        first, self._state.settled = self._state.settled, stop
        rows, columns = self._store.rows(first, stop), self._store.columns
        held = columns["held"][rows]
        if self.decoder:
            chosen = (columns["wanted"][rows] >= self._least) & (held != MISSING)
        else:
            chosen = np.zeros(len(held), bool)
        level, coarse = self._level_names[held], chosen & self._is_coarse[held]
        counts = self._sensor.count_measurements(self._store.measurements(first, stop, "held"))
        windows = self._table(labels, level, counts, chosen, coarse)
        return windows, self._decode(first, chosen, windows) if np.count_nonzero(chosen) else []

    def unsensed(self, labels: dict[str, np.ndarray]) -> Windows:
        """Return one row for time in which nothing was measured."""
        no = np.zeros(1, bool)
        return self._table(labels, self._level_names[-1:], np.zeros(1, np.int32), no, no)

    def _table(self, labels: dict[str, np.ndarray], *sensing: np.ndarray) -> Windows:
        usual = *(labels[name] for name in WINDOW_COLUMNS[:4]), *sensing
        windows = Windows(*usual)
        for name, value in self._named.items():
            setattr(windows, name, labels[name] if name in labels else filled(value, len(windows)))
        self._state.last_label, self._state.last_reason = windows.label[-1], windows.reason[-1]
        self._state.last_confidence = float(windows.confidence[-1])
        return windows

    def _decode(self, first: int, chosen: Flags, windows: Windows) -> list[Stretch]:
        """Decode all the chosen runs in one call, each between its own neighbours."""
        decoder, context, store = self.decoder, self.context, self._store
        assert decoder is not None
        span = first - context, first + len(chosen) + context
        needed = np.convolve(chosen, np.ones(2 * context + 1, bool))
        around = store.measurements(*span, "held")[needed]
        waveforms = decoder.decode(around, store.columns["codes"][store.rows(*span)][needed])
        place, stretches = np.cumsum(needed) - 1, []
        for start, stop in zip(*runs(chosen), strict=True):
            if not chosen[start]:
                continue
            own = waveforms[place[start] : place[start] + stop - start]
            stretches.append(Stretch(int(first + start) * self._signal.window, own.ravel()))
            if decoder.columns or decoder.events:
                outputs = decoder.describe(own)
                for name, values in outputs.columns.items():
                    getattr(windows, name)[start:stop] = values
                self.events.append(place_events(decoder, outputs, windows.start_s[start]))
        return stretches

"""From stored windows to labels, and from labels to what the node is asked for."""

import numpy as np

from subnyq.arrays import Flags, Floats, Indices, Integers
from subnyq.jit import compiled
from subnyq.link.frames import REQUEST, Frame
from subnyq.pipeline.gateway.outputs import place_events
from subnyq.pipeline.gateway.state import LabelState
from subnyq.pipeline.gateway.store import Store
from subnyq.pipeline.measurements import MISSING
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.stages import Controller, Outputs
from subnyq.pipeline.tables import Events, Labelled


class Labelling:
    def __init__(self, model: Pipeline, state: LabelState, store: Store, keep: int) -> None:
        self.events: list[Events] = []
        self._state, self._store, self._keep = state, store, keep
        self._classifier, self._flagged = model.classifier, model.flagged
        self._overlap, self._future = model.classifier.overlap, model.classifier.future
        self._signal, self._report = model.recipe.signal, model.recipe.link.report_every
        self._names = np.array(model.labels, object)
        self._latest = np.empty((0, len(model.classes)), np.float32)
        self._wanted = np.empty((keep, 3), np.int64)

    @property
    def oldest_needed(self) -> int:
        # After a restart, feeding goes on from the last label.
        return self._state.released - max(self._overlap, self._classifier.past + self._report)

    def feed(self, stop: int) -> None:
        """Give the classifier the windows up to `stop`, and label those that it decides."""
        state, store = self._state, self._store
        if stop <= state.fed:
            return
        windows = store.measurements(state.fed - self._overlap, stop, "live")
        probabilities, codes, outputs = self._classifier.push(state.classifier, windows)
        first, state.fed = state.fed - self._future, stop
        skipped = state.labelled - first  # before the recording, or within a long gap
        if skipped >= len(probabilities):
            return
        rows, columns = store.rows(state.labelled, stop - self._future), store.columns
        unreadable, self._latest = len(self._names) - 1, probabilities
        labelling = columns["live"], columns["labels"], columns["confidence"]
        _label(probabilities, skipped, rows.start, unreadable, *labelling)
        if codes is not None:
            columns["codes"][rows] = codes[skipped:]
        if outputs:
            self._keep_outputs(outputs, first, rows)
        state.labelled = stop - self._future

    def leap(self, target: int) -> None:
        """Go on at `target`, after enough missing windows that the classifier is at rest."""
        self._state.fed = self._state.labelled = self._state.released = target

    def restart(self) -> None:
        """Go on after the last label, and let nothing before it count as context."""
        state, store = self._state, self._store
        state.classifier, state.fed = self._classifier.start(), state.labelled
        state.controller.clear()
        store.columns["live"][store.rows(store.oldest, state.labelled)] = MISSING

    def release(self) -> Labelled:
        """Return the labels that have become final."""
        first, self._state.released = self._state.released, self._state.labelled
        return Labelled.from_columns(self.describe(first, self._state.labelled))

    def describe(self, first: int, stop: int) -> dict[str, np.ndarray]:
        rows, columns = self._store.rows(first, stop), self._store.columns
        window = self._signal.window
        edges_s = np.arange(first * window, stop * window + 1, window) / self._signal.rate_hz
        described = {
            "start_s": edges_s[:-1],
            "end_s": edges_s[1:],
            "label": self._names[columns["labels"][rows]],
            "confidence": columns["confidence"][rows].copy(),
        }
        for name in self._classifier.columns:
            described[name] = columns[f"column {name}"][rows].copy()
        return described

    def choose_level(self, controller: Controller, level: int) -> int:
        """The controller can't wait for final labels, so it gets provisional ones."""
        state, classifier = self._state, self._classifier
        probabilities = classifier.provisional(state.classifier, self._report)
        if probabilities is None:
            first = state.fed - self._report
            if self._future:
                around = self._store.measurements(
                    first - classifier.past, state.fed + self._future, "live"
                )
                probabilities = classifier.classify(around).probabilities
            else:
                probabilities = self._latest[-self._report :]
            rows = self._store.rows(state.fed - len(probabilities), state.fed)
            probabilities = probabilities[self._store.columns["live"][rows] != MISSING]
        return controller.choose(state.controller, level, probabilities)

    def ask_for_kept_rows(self, goal: int, floor: int, clock: int) -> list[Frame]:
        """Return requests for the flagged windows from `floor` on that the node still keeps."""
        first = max(floor, clock - self._keep)
        rows, columns = self._store.rows(first, self._state.labelled), self._store.columns
        # A request that went unanswered is repeated, but not before the answer could be here.
        count = _find_wanted(
            rows.start,
            rows.stop,
            goal,
            clock,
            clock - 2 * self._report,
            self._flagged,
            columns["labels"],
            columns["held"],
            columns["asked"],
            self._wanted,
        )
        if not count:
            return []
        return [
            Frame(REQUEST, 0, goal, first + start, windows, base)
            for start, windows, base in self._wanted[:count].tolist()
        ]

    def _keep_outputs(self, outputs: Outputs, first: int, rows: slice) -> None:
        skipped, window_s = self._state.labelled - first, self._signal.window_s
        for name, values in outputs.columns.items():
            self._store.columns[f"column {name}"][rows] = values[skipped:]
        self.events.append(place_events(self._classifier, outputs, first * window_s))


@compiled
def _label(
    probabilities: Floats,
    skipped: int,
    first: int,
    unreadable: int,
    live: Integers,
    labels: Integers,
    confidence: Floats,
) -> None:
    for row, own in enumerate(probabilities[skipped:], first):
        is_missing = live[row] == MISSING
        labels[row] = unreadable if is_missing else own.argmax()
        confidence[row] = 1 if is_missing else own.max()


@compiled
def _find_wanted(
    first: int,
    stop: int,
    goal: int,
    clock: int,
    due: int,
    flagged: Flags,
    labels: Integers,
    held: Integers,
    asked: Integers,
    runs: Indices,
) -> int:
    """Fill `runs` with (start, windows, level held), mark them as asked for, and count them."""
    count, last = 0, first - 2
    for row in range(first, stop):
        if flagged[labels[row]] and held[row] < goal and asked[row] <= due:
            asked[row], base = clock, held[row]
            if row == last + 1 and base == runs[count - 1, 2]:
                runs[count - 1, 1] += 1
            else:
                runs[count, 0], runs[count, 1], runs[count, 2] = row - first, 1, base
                count += 1
            last = row
    return count

"""From stored windows to labels, and from labels to what the node is asked for."""

import numpy as np

from subnyq.arrays import Flags, Floats, Indices, Integers
from subnyq.jit import borrowing
from subnyq.link.frames import REQUEST, Frame
from subnyq.pipeline import episode_rule
from subnyq.pipeline.episode_rule import CERTAIN, MARGIN, NO_SCORE, UNWANTED
from subnyq.pipeline.event_rules import LOST, SOUND
from subnyq.pipeline.gateway.outputs import place_events
from subnyq.pipeline.gateway.state import GatewayState
from subnyq.pipeline.gateway.store import Store
from subnyq.pipeline.gateway.watching import Watching
from subnyq.pipeline.measurements import MISSING
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.stages import Controller, Outputs
from subnyq.pipeline.stages.beats import QUARTERS
from subnyq.pipeline.tables import (
    FLAG_PROBABILITY,
    LEAD_OFF,
    LINK,
    NOISE,
    REASON,
    REASONS,
    Events,
    Labelled,
)

_REASONS = np.array(["", *REASONS], object)
_NONE, _LINK, _LEAD_OFF, _NOISE = map(_REASONS.tolist().index, ("", LINK, LEAD_OFF, NOISE))


class Labelling:
    def __init__(self, model: Pipeline, state: GatewayState, store: Store, keep: int) -> None:
        self.events: list[Events] = []
        self._state, self._store, self._keep = state.labelling, store, keep
        self._classifier, self._flagged = model.classifier, model.flagged
        self._has_flags = bool(model.flagged.any())
        self._overlap, self._future = model.classifier.overlap, model.classifier.future
        self._signal, self._report = model.recipe.signal, model.recipe.link.report_every
        self._names = np.array(model.labels, object)
        self._latest = np.empty((0, len(model.classes)), np.float32)
        self._runs = np.empty((keep, 4), np.int64)
        self._rule = episode_rule.rule_of(model.recipe)
        self.margin = int(self._rule[MARGIN])
        self._beat_delay = model.classifier.beat_delay or 0
        finds_beats = model.classifier.beat_delay is not None
        self.watching = Watching(model, state, store, self.margin) if finds_beats else None

    @property
    def first_undecided(self) -> int:
        """The first window whose label may yet change, or that may yet be wanted."""
        first = episode_rule.first_undecided(self._rule, self._state.episodes)
        return min(first, self._state.watched - self.watching.look_back) if self.watching else first

    @property
    def first_open(self) -> int:
        """The first window whose label may yet change."""
        return episode_rule.first_open(self._rule, self._state.episodes)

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
        probabilities, codes, outputs, signs = self._classifier.push(state.classifier, windows)
        if self.watching and signs is not None:
            self.watching.take(signs, stop - self._beat_delay)
        first, state.fed = state.fed - self._future, stop
        skipped, labelled = state.labelled - first, stop - self._future
        if skipped >= len(probabilities):  # before the recording, or within a long gap
            return
        start, columns = store.rows(state.labelled, labelled + self.margin).start, store.columns
        rows, scores = slice(start, labelled - store.base), columns["scores"]
        called = columns["live"], columns["labels"], columns["confidence"], scores
        episode_rule.call(probabilities, skipped, start, self._flagged, *called)
        episodes = columns["called"], columns["flagged"], columns["wanted"], store.base
        episode_rule.follow(scores, *episodes, labelled, self._rule, state.episodes)
        if codes is not None:
            columns["codes"][rows] = codes[skipped:]
        if outputs:
            self._keep_outputs(outputs, first, rows)
        state.labelled, self._latest = labelled, probabilities

    def end(self, next_window: int) -> None:
        """Close the open episode and events, as the recording or a part of it has ended."""
        state, store = self._state, self._store
        store.rows(state.labelled, state.labelled + self.margin)
        episodes = store.columns["flagged"], store.columns["wanted"], store.base
        episode_rule.end_episodes(*episodes, self._rule, state.episodes)
        state.episodes[:] = episode_rule.start_episodes(next_window)
        if self.watching:
            self.watching.end(next_window)

    def leap(self, target: int) -> None:
        """Go on at `target`, after enough missing windows that the classifier is at rest."""
        self.end(target)
        self._state.fed = self._state.labelled = self._state.released = target

    def restart(self) -> None:
        """Go on after the last label, and let nothing before it count as context."""
        state, store = self._state, self._store
        state.classifier, state.fed = self._classifier.start(), state.labelled
        state.controller.clear()
        store.columns["live"][store.rows(store.oldest, state.labelled)] = MISSING

    def release(self) -> Labelled:
        """Return the windows that have been called since the last time."""
        first, self._state.released = self._state.released, self._state.labelled
        return Labelled.from_columns(self.describe(first, self._state.labelled, is_final=False))

    def describe(self, first: int, stop: int, *, is_final: bool = True) -> dict[str, np.ndarray]:
        rows, columns = self._store.rows(first, stop), self._store.columns
        window, scores, count = self._signal.window, columns["scores"][rows], stop - first
        edges_s = np.arange(first * window, stop * window + 1, window) / self._signal.rate_hz
        flagged = columns["flagged" if is_final else "called"][rows]
        labels, reasons = np.empty(count, np.int32), np.empty(count, np.int32)
        confidence, shares = np.empty(count, np.float32), np.empty(count, np.float32)
        both = columns["labels"][rows], columns["confidence"][rows]
        signal = columns["states"][rows], columns["quiet"][rows]
        _choose(flagged, scores, *both, *signal, labels, confidence, reasons, shares)
        described = {
            "start_s": edges_s[:-1],
            "end_s": edges_s[1:],
            "label": self._names[labels],
            "confidence": confidence,
        }
        for name in self._classifier.columns:
            described[name] = columns[f"column {name}"][rows].copy()
        described[REASON] = _REASONS[reasons]
        return described | {FLAG_PROBABILITY: shares} if self._has_flags else described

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

    def ask_for_kept_rows(self, goals: tuple[int, int], floor: int, clock: int) -> list[Frame]:
        """Return requests for the wanted windows from `floor` on that the node still keeps.

        `goals` are the levels for context, and for flagged windows.
        """
        first = max(floor, clock - self._keep)
        rows, columns = self._store.rows(first, clock), self._store.columns
        # A request that went unanswered is repeated, but not before the answer could be here.
        count = _find_wanted(
            rows.start,
            rows.stop,
            goals,
            clock,
            clock - 2 * self._report,
            columns["wanted"],
            columns["held"],
            columns["asked"],
            self._runs,
        )
        if not count:
            return []
        return [
            Frame(REQUEST, 0, goal, first + start, windows, base)
            for start, windows, base, goal in self._runs[:count].tolist()
        ]

    def _keep_outputs(self, outputs: Outputs, first: int, rows: slice) -> None:
        skipped, window_s = self._state.labelled - first, self._signal.window_s
        for name, values in outputs.columns.items():
            self._store.columns[f"column {name}"][rows] = values[skipped:]
        self.events.append(place_events(self._classifier, outputs, first * window_s))


@borrowing
def _choose(
    flagged: Flags,
    scores: Integers,
    both_labels: Integers,
    both_confidences: Floats,
    states: Integers,
    quiet: Integers,
    labels: Integers,
    confidence: Floats,
    reasons: Integers,
    shares: Floats,
) -> None:
    for row, is_flagged in enumerate(flagged):
        side, is_readable = int(is_flagged), scores[row] != NO_SCORE
        labels[row], confidence[row] = both_labels[row, side], both_confidences[row, side]
        shares[row] = scores[row] / CERTAIN if is_readable else np.nan
        is_off = states[row] != SOUND or quiet[row] == QUARTERS
        reason = _LINK if states[row] == LOST else _LEAD_OFF if is_off else _NOISE
        reasons[row] = _NONE if is_readable else reason


@borrowing
def _find_wanted(
    first: int,
    stop: int,
    goals: tuple[int, int],
    clock: int,
    due: int,
    wanted: Integers,
    held: Integers,
    asked: Integers,
    runs: Indices,
) -> int:
    """Fill `runs` with (start, windows, level held, goal), mark them as asked, and count them."""
    count, last = 0, first - 2
    for row in range(first, stop):
        if wanted[row] == UNWANTED:
            continue
        base, goal = held[row], goals[wanted[row] - 1]
        if MISSING < base < goal and asked[row] <= due:
            asked[row] = clock
            if row == last + 1 and base == runs[count - 1, 2] and goal == runs[count - 1, 3]:
                runs[count - 1, 1] += 1
            else:
                runs[count, 0], runs[count, 1] = row - first, 1
                runs[count, 2], runs[count, 3] = base, goal
                count += 1
            last = row
    return count

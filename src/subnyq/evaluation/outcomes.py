"""What one run adds to the scores, and how many runs are pooled."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from subnyq.arrays import Doubles, Flags, Floats, Indices
from subnyq.evaluation.cases import NO_LABEL, Case, Truth
from subnyq.evaluation.events import count_events, is_raised
from subnyq.evaluation.metrics import (
    confusion,
    count_episodes,
    episode_scores,
    intervals,
    label_scores,
    noticing_delays,
    overlaps,
    prd,
    ratio,
)
from subnyq.evaluation.named import NamedCounts, count_outputs, pool_outputs
from subnyq.io import Entry, Recording, Span
from subnyq.pipeline.episode_rule import CERTAIN, NO_SCORE, find_episodes, rule_of
from subnyq.pipeline.feed import connect
from subnyq.pipeline.tables import Episodes, Names, Windows
from subnyq.results.model import Model
from subnyq.results.result import Result

THRESHOLDS = 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9
"""The points of the curve of sensitivity against predictivity."""


@dataclass
class Outcome:
    subject: str
    windows: Indices
    present: set[str]  # the model's labels that the recording has
    cost: dict[str, float] = field(default_factory=dict)
    prd: Floats = field(default_factory=lambda: np.empty(0, np.float32))
    record: Indices | None = None
    episodes: dict[str, dict[str, float]] = field(default_factory=dict)  # by flagged label
    named: NamedCounts = field(default_factory=dict)
    delays_s: list[float] = field(default_factory=list)
    unscored: Counter[tuple[str, str]] = field(default_factory=Counter)
    unscored_records: Counter[tuple[str, str]] = field(default_factory=Counter)


class _Alignment(NamedTuple):
    """The truth, laid beside the windows that were called."""

    spans: list[Span]  # with the model's spelling of each label
    labels: tuple[str, ...]  # the model's, then the others that the recording has
    rows: Indices  # each whole window's row among those called
    truth: Indices  # and its place in `labels`


def judge(model: Model, case: Case, recording: Recording, result: Result) -> Outcome:
    """Score a run's labels, and its cost, waveforms and named outputs too."""
    case = case.merged(model.recipe.labels)
    spans, labels, rows, truth = alignment = _align(model, case, result.windows)
    rebuilt = np.isin(truth, np.flatnonzero(model.flagged)) & result.windows.reconstructed[rows]
    return replace(
        _judge_calls(model, case, result.windows, result.episodes, alignment),
        cost={key: result.summary[key] for key in ("duration_s", "measurements", "bytes")}
        | result.totals,
        prd=_distortion(model, recording, result, rebuilt),
        named=count_outputs(result, recording, spans, labels, rows, truth)
        | _count_findings(model, case, recording, result)
        | _count_curve(model, case, result.windows, alignment),
    )


def _count_findings(model: Model, case: Case, recording: Recording, result: Result) -> NamedCounts:
    if model.classifier.beat_delay is None:
        return {}
    found = count_events(result, recording, model.recipe.events)
    counts: NamedCounts = {("findings", kind): own for kind, own in found}
    if isinstance(case.source, Entry) and (alarm := case.source.alarm):
        is_true, raised = int(alarm.is_true), is_raised(result, alarm)
        counts["alarms", alarm.kind] = {
            "true": is_true,
            "true_raised": is_true * raised,
            "false": 1 - is_true,
            "false_raised": (1 - is_true) * raised,
        }
    return counts


def _count_curve(model: Model, case: Case, windows: Windows, alignment: _Alignment) -> NamedCounts:
    """Apply other thresholds to this run's probabilities, for all flagged labels as one."""
    if not model.flagged.any():
        return {}
    shares = windows.flag_probability[alignment.rows]
    counts: NamedCounts = {}
    scores = np.where(np.isnan(shares), NO_SCORE, shares * CERTAIN).astype(np.int32)
    positive = np.isin(alignment.truth, np.flatnonzero(model.flagged))
    scored = (alignment.truth != NO_LABEL) & (alignment.truth < len(model.labels))
    for threshold in THRESHOLDS:
        episodes, called = find_episodes(scores, rule_of(model.recipe, threshold))
        episodes_s = episodes.astype(float) * model.recipe.signal.window_s
        matched = _match_episodes(model, case, alignment, model.recipe.labels.flagged, episodes_s)
        counts["curve", str(threshold)] = matched | {
            "hits": int((called & positive).sum()),
            "positives": int(positive.sum()),
            "calls": int((called & scored).sum()),
        }
    return counts


def judge_labels(model: Model, case: Case, called: Names) -> Outcome:
    """Score a label a window, as if a run of the model had given them."""
    case, count = case.merged(model.recipe.labels), len(called)
    edges_s = np.arange(count + 1, dtype=np.float64) * model.recipe.signal.window_s
    windows = Windows(
        edges_s[:-1],
        edges_s[1:],
        called,
        confidence=np.ones(count, np.float32),
        level=np.full(count, "", object),
        measurements=np.zeros(count, np.int32),
        reconstructed=np.zeros(count, bool),
        coarse=np.zeros(count, bool),
    )
    episodes = Episodes.of(windows, model.recipe.labels.flagged)
    return _judge_calls(model, case, windows, episodes, _align(model, case, windows))


def _spelled(label: str, labels: Sequence[str]) -> str:
    if label in labels:
        return label
    return {each.casefold(): each for each in labels}.get(label.casefold(), label)


def _align(model: Model, case: Case, windows: Windows) -> _Alignment:
    window_s = model.recipe.signal.window_s
    spans = [replace(span, label=_spelled(span.label, model.labels)) for span in case.spans]
    labels = tuple(dict.fromkeys([*model.labels, *(span.label for span in spans)]))
    starts_s, rows = _windows_end_to_end(windows, window_s)
    truth = Truth(spans, labels).over(starts_s, starts_s + window_s, model.recipe.labels.cover)
    return _Alignment(spans, labels, rows, truth)


def _judge_calls(
    model: Model, case: Case, windows: Windows, episodes: Episodes, alignment: _Alignment
) -> Outcome:
    labels, flagged = model.labels, model.recipe.labels.flagged
    spans, every_label, rows, truth = alignment
    episodes_s = np.column_stack([episodes.start_s, episodes.end_s])
    called = np.array([labels.index(label) for label in windows.label], int)[rows]
    scored, apart = (truth != NO_LABEL) & (truth < len(labels)), truth >= len(labels)
    outcome = Outcome(
        case.subject,
        confusion(truth[scored], called[scored], len(labels)),
        {span.label for span in spans} & set(labels),
        episodes={
            each: _match_episodes(
                model, case, alignment, [each], episodes_s[episodes.label == each]
            )
            for each in flagged
        },
    )
    if case.label and model.flagged.any():
        verdict = episodes.verdict(labels, flagged)
        if (label := _spelled(case.label, labels)) in labels:
            pair = np.array([[labels.index(label)], [labels.index(verdict)]])
            outcome.record = confusion(pair[0], pair[1], len(labels))
        else:
            outcome.unscored_records[label, verdict] += 1
    known = [span for span in spans if span.label in labels]
    outcome.delays_s = noticing_delays(known, windows.end_s, windows.label)
    outcome.unscored.update(
        (every_label[true], labels[call])
        for true, call in zip(truth[apart], called[apart], strict=True)
    )
    return outcome


def _windows_end_to_end(windows: Windows, window_s: float) -> tuple[Doubles, Indices]:
    """Return each whole window's start and row. A long gap is many windows in one row."""
    starts_s = np.arange(int(windows.end_s[-1] / window_s + 1e-6), dtype=np.float64) * window_s
    return starts_s, np.searchsorted(windows.end_s, starts_s + window_s / 2)


def _match_episodes(
    model: Model, case: Case, alignment: _Alignment, labels: Sequence[str], called: Doubles
) -> dict[str, float]:
    """Leave out the time that the manifest doesn't list, or gives a label that the model lacks."""
    known, spans = (*model.labels, *model.recipe.labels.unscored), alignment.spans
    true = intervals(span for span in spans if span.label in labels)
    judged = [span for span in spans if span.label in known]
    unknown = intervals(span for span in spans if span.label not in known)
    called_s = overlaps(called, intervals(case.covered)) if case.covered else np.ptp(called, axis=1)
    called_s = (called_s - overlaps(called, unknown)) * bool(spans)
    return count_episodes(true, called[called_s > 1e-6]) | {
        "called_s": float(called_s.sum()),
        "judged_s": sum(span.end_s - span.start_s for span in judged),
    }


def _distortion(model: Model, recording: Recording, result: Result, chosen: Flags) -> Floats:
    """Return the PRD of the chosen windows, holding only a block of the recording at a time."""
    signal, first, parts = model.recipe.signal, 0, [np.empty(0, np.float32)]
    if not chosen.any():
        return parts[0]
    spans_s = (np.flatnonzero(chosen)[:, None] + [0, 1]) * signal.window_s
    rebuilt, rest = result.excerpts(map(tuple, spans_s)), parts[0]
    for block in recording.blocks(connect(recording, signal)[0], signal.rate_hz):
        samples = np.concatenate([rest, block[:, 0]])
        count = min(len(samples) // signal.window, len(chosen) - first)
        whole, rest = np.split(samples, [count * signal.window])
        original = whole.reshape(count, signal.window)[chosen[first : first + count]]
        if len(original):
            parts.append(prd(original, np.array([next(rebuilt) for _ in original])))
        first += count
    return np.concatenate(parts)


def pool(model: Model, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    def scores_of(matrices: list[Indices]) -> dict[str, Any]:
        return label_scores(np.sum(matrices, axis=0), model.labels, model.flagged)

    scores: dict[str, Any] = {"recordings": len(outcomes)}
    scores["windows"] = scores_of([each.windows for each in outcomes])
    if records := [each.record for each in outcomes if each.record is not None]:
        scores["records"] = scores_of(records)
    if flagged := model.recipe.labels.flagged:
        counts = {label: [each.episodes[label] for each in outcomes] for label in flagged}
        scores["episodes"] = episode_scores([each for own in counts.values() for each in own])
        scores["episodes"]["by_label"] = {label: episode_scores(counts[label]) for label in flagged}
        errors = [
            np.abs(matrix.sum(axis=0) - matrix.sum(axis=1))[model.flagged].mean() / matrix.sum()
            for each in outcomes
            if (matrix := each.windows).any()
        ]
        scores["burden_error"] = float(np.mean(errors)) if errors else None
    for name in ("unscored", "unscored_records"):
        for each in outcomes:
            for (true, called), count in getattr(each, name).items():
                row = scores.setdefault(name, {}).setdefault(true, {})
                row[called] = row.get(called, 0) + count
    scores |= pool_outputs([each.named for each in outcomes])
    if delays := [delay for each in outcomes for delay in each.delays_s]:
        noticed = [delay for delay in delays if delay < np.inf]
        median_s = float(np.median(noticed)) if noticed else None
        scores["changes"] = {
            "count": len(delays),
            "noticed": len(noticed),
            "median_delay_s": median_s,
        }
    distortion = np.concatenate([each.prd for each in outcomes])
    if len(distortion):
        scores["prd"] = {
            "windows": len(distortion),
            "median": float(np.median(distortion)),
            "mean": float(distortion.mean()),
        }
    if cost := {key: sum(each.cost[key] for each in outcomes) for key in outcomes[0].cost}:
        scores["cost"] = {
            **{key: cost[key] for key in ("duration_s", "measurements", "bytes")},
            **model.costs.rates(cost),
            "measurements_per_s": ratio(cost["measurements"], cost["duration_s"]),
            "bytes_per_s": ratio(cost["bytes"], cost["duration_s"]),
        }
    return scores

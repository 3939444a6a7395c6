"""Scores a model in closed loop, in time order, over whole recordings."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from subnyq.arrays import Flags, Floats, Indices
from subnyq.errors import SubnyqError
from subnyq.evaluation.cases import NO_LABEL, Case, Data, Timeline, gather, open_all
from subnyq.evaluation.metrics import (
    confusion,
    count_episodes,
    episode_scores,
    label_scores,
    noticing_delays,
    prd,
    ratio,
)
from subnyq.io import Recording
from subnyq.progress import Progress, no_progress
from subnyq.runtime.feed import connect
from subnyq.runtime.gateway import Reconstruct
from subnyq.runtime.model import Model, load
from subnyq.runtime.pipeline import LevelName
from subnyq.runtime.result import Result


@dataclass
class Outcome:
    """What one recording adds to the scores."""

    subject: str
    cost: dict[str, float]
    prd: Floats
    windows: Indices | None = None
    record: Indices | None = None
    episodes: Counter[str] = field(default_factory=Counter)
    delays_s: list[float] = field(default_factory=list)
    unscored: Counter[tuple[str, str]] = field(default_factory=Counter)


def evaluate(
    model: Model | str | Path,
    data: Data | Iterable[Data],
    *,
    level: LevelName | None = None,
    reconstruct: Reconstruct = "flagged",
    sweep: bool | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Score the rows marked `test`, leaving out subjects that the model has seen.

    With `sweep`, also score each fixed level and each operating point; that is the default if
    the controller has operating points. Return plain data, as `subnyq evaluate --json` prints it.
    """
    model = model if isinstance(model, Model) else load(model)
    data_sets = open_all(data)
    names = [data_set.name for data_set in data_sets]
    noise = {model.recipe.labels.noise}
    cases = [
        case for case in gather(data_sets, "test") if {span.label for span in case.spans} != noise
    ]
    if not cases:
        raise SubnyqError(f"{', '.join(names)}: holds only noise; name labelled recordings")
    seen = set(model.card.seen)
    known = {case.subject for case in cases if case.recording.digest() in seen}
    new = [case for case in cases if case.subject not in known]
    if not new:
        raise SubnyqError(
            f"{', '.join(names)}: no subject is left to score, as the model was fitted or tuned "
            f"on {len(known)}.\nAdd a split column that marks some subjects train and the "
            "others test, then train again."
        )
    if sweep is None:
        sweep = level is None and bool(model.recipe.controller.operating_points())
    return {
        "model": model.recipe.name,
        "data": names,
        "level": None if level is None else str(level),
        "subjects_left_out": len(known),
        **score(model, new, level=level, reconstruct=reconstruct, progress=progress),
        **(_sweep(model, new, progress) if sweep else {}),
    }


def _sweep(model: Model, cases: Sequence[Case], progress: Progress) -> dict[str, Any]:
    def pooled(name: str, variant: Model, level: str | None) -> dict[str, Any]:
        scores = score(variant, cases, level=level, progress=lambda _, done: progress(name, done))
        del scores["by_subject"]
        return scores

    feeds = {connect(case.recording, model.recipe.signal)[1].mask for case in cases}
    usable = np.all([model.sensor.usable(mask) for mask in feeds], axis=0)
    names = [level.name for level, can in zip(model.sensor.levels, usable, strict=True) if can]
    points = {}
    for name, settings in model.recipe.controller.operating_points().items():
        with suppress(SubnyqError):  # a budget that this model's levels can't keep
            points[name] = model.changed(settings)
    return {
        "levels": {name: pooled(f"Level {name}", model, name) for name in names},
        "operating_points": {name: pooled(name, points[name], None) for name in points},
    }


def score(
    model: Model,
    cases: Sequence[Case],
    *,
    level: LevelName | None = None,
    reconstruct: Reconstruct = "flagged",
    progress: Progress = no_progress,
) -> dict[str, Any]:
    for case in cases:
        _check_labels(model, case)
    by_subject = defaultdict(list)
    for done, case in enumerate(cases, 1):
        result = model.run(_runnable(model, case.recording), level=level, reconstruct=reconstruct)
        by_subject[case.subject].append(_outcome(model, case, result))
        progress("Scoring", done / len(cases))
    everything = [outcome for outcomes in by_subject.values() for outcome in outcomes]
    pooled = _pool(model, everything)
    scored = {
        label
        for unit in ("windows", "records")
        for label in pooled.get(unit, {}).get("confusion", ())
    }
    present = {span.label for case in cases for span in case.spans} & set(model.labels)
    return {
        "subjects": len(by_subject),
        "labels_too_short_to_score": sorted(present - scored),
        **pooled,
        "by_subject": {subject: _pool(model, own) for subject, own in by_subject.items()},
    }


def _runnable(model: Model, recording: Recording) -> Recording:
    """Every record counts, so one too short to run stands as a gap of the shortest length."""
    signal, channels = model.recipe.signal, recording.channels
    length = model.classifier.shortest * signal.window
    if recording.duration_s * signal.rate_hz >= length:
        return recording
    return Recording.from_array(
        np.full((length, len(channels)), np.nan),
        rate_hz=signal.rate_hz,
        unit=[channel.unit for channel in channels],
        channels=[channel.name for channel in channels],
    )


def _check_labels(model: Model, case: Case) -> None:
    unknown = {span.label for span in case.spans} - {*model.labels, *model.recipe.labels.unscored}
    if unknown:
        raise SubnyqError(
            f"{case.recording.origin}: the model doesn't know the label {min(unknown)}; "
            f"use one of {', '.join(model.labels)}"
        )


def _outcome(model: Model, case: Case, result: Result) -> Outcome:
    labels, rules, signal = model.labels, model.recipe.labels, model.recipe.signal
    # The part of a window that ends a recording is not sensed, and not scored.
    windows = result.windows[result.windows.end_s - result.windows.start_s > signal.window_s - 1e-6]
    every_label = (*labels, *rules.unscored)
    truth = Timeline(case.spans, every_label).over(windows.start_s, windows.end_s, rules.cover)
    called = np.array([labels.index(label) for label in windows.label], int)
    scored = (truth != NO_LABEL) & (truth < len(labels))
    wanted = scored & model.flagged[np.where(scored, truth, 0)]
    cost = {
        key: result.summary[key] for key in ("duration_s", "measurements", "bytes")
    } | result.totals
    outcome = Outcome(
        case.subject, cost, _distortion(model, case, result, wanted & windows.reconstructed)
    )
    if case.label in labels and model.flagged.any():
        pair = np.array([[labels.index(case.label)], [labels.index(result.verdict)]])
        outcome.record = confusion(pair[0], pair[1], len(labels))
        return outcome
    outcome.windows = confusion(truth[scored], called[scored], len(labels))
    if model.flagged.any():
        outcome.episodes = count_episodes(wanted, model.flagged[called], scored, signal.window_s)
        outcome.episodes["scored_windows"] = int(scored.sum())
    outcome.delays_s = noticing_delays(
        [span for span in case.spans if span.label in labels], windows.end_s, windows.label
    )
    apart = truth >= len(labels)
    outcome.unscored.update(
        (every_label[true], labels[call])
        for true, call in zip(truth[apart], called[apart], strict=True)
    )
    return outcome


def _distortion(model: Model, case: Case, result: Result, chosen: Flags) -> Floats:
    if not chosen.any():
        return np.empty(0, np.float32)
    signal = model.recipe.signal
    original = case.recording.samples(connect(case.recording, signal)[0], signal.rate_hz)

    def cut(samples: Floats) -> Floats:
        return samples[: len(chosen) * signal.window].reshape(len(chosen), -1)[chosen]

    return prd(cut(original), cut(result.waveform()))


def _pool(model: Model, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    scores: dict[str, Any] = {"recordings": len(outcomes)}
    for name, matrices in (
        ("windows", [each.windows for each in outcomes if each.windows is not None]),
        ("records", [each.record for each in outcomes if each.record is not None]),
    ):
        if matrices:
            scores[name] = label_scores(np.sum(matrices, axis=0), model.labels, model.flagged)
    annotated = [each.episodes for each in outcomes if each.episodes["scored_windows"]]
    if annotated:
        scores["episodes"] = episode_scores(sum(annotated, Counter()))
        errors = [
            abs(each["called_windows"] - each["true_windows"]) / each["scored_windows"]
            for each in annotated
        ]
        scores["burden_error"] = float(np.mean(errors))
    for (true, called), count in sum((each.unscored for each in outcomes), Counter()).items():
        scores.setdefault("unscored", {}).setdefault(true, {})[called] = count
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
    cost = {key: sum(each.cost[key] for each in outcomes) for key in outcomes[0].cost}
    scores["cost"] = {
        **{key: cost[key] for key in ("duration_s", "measurements", "bytes")},
        **model.costs.rates(cost),
        "measurements_per_s": ratio(cost["measurements"], cost["duration_s"]),
        "bytes_per_s": ratio(cost["bytes"], cost["duration_s"]),
    }
    return scores

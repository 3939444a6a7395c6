"""Scores a model in closed loop, in time order, over whole recordings."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from subnyq.errors import SubnyqError
from subnyq.evaluation.cases import Case, Data, count_recordings, open_all, read_cases
from subnyq.evaluation.outcomes import Outcome, judge, judge_labels, pool
from subnyq.io import Entry, Recording
from subnyq.pipeline.feed import connect
from subnyq.pipeline.gateway import Reconstruct
from subnyq.pipeline.model import LevelName
from subnyq.pipeline.tables import Names
from subnyq.progress import Progress, no_progress
from subnyq.results.fingerprints import fingerprints_of
from subnyq.results.model import Model, load


class Trial(NamedTuple):
    """One way to run a model, and what has come of it so far."""

    model: Model
    level: LevelName | None
    reconstruct: Reconstruct
    outcomes: list[Outcome]

    def run(self, case: Case, recording: Recording) -> None:
        recording = _runnable(self.model, recording)
        result = self.model.run(recording, level=self.level, reconstruct=self.reconstruct)
        self.outcomes.append(judge(self.model, case, recording, result))

    def scores(self, *, by_subject: bool) -> dict[str, Any]:
        subjects = defaultdict(list)
        for outcome in self.outcomes:
            subjects[outcome.subject].append(outcome)
        pooled = pool(self.model, self.outcomes)
        scored = {*pooled["windows"]["confusion"], *pooled.get("records", {}).get("confusion", ())}
        present = set().union(*(outcome.present for outcome in self.outcomes))
        scores = {"subjects": len(subjects), "labels_too_short_to_score": sorted(present - scored)}
        if by_subject:
            pooled["by_subject"] = {name: pool(self.model, own) for name, own in subjects.items()}
            for own in pooled["by_subject"].values():
                own.pop("curve", None)
        return scores | pooled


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
    if sweep is None:
        sweep = level is None and bool(model.recipe.controller.operating_points())
    main, sweeps = Trial(model, level, reconstruct, []), _sweeps(model) if sweep else {}
    seen, total = set(model.card.seen), count_recordings(data_sets, "test")
    known: set[str] = set()
    unlabelled, noise = [], []
    for done, (case, recording) in enumerate(
        read_cases(data_sets, "test", model.recipe.labels.notes), 1
    ):
        labels = {span.label for span in case.spans}
        if labels == {model.recipe.labels.noise}:
            noise.append(recording.name)
        elif case.subject in known or recording.digest() in seen or _was_reviewed(model, recording):
            known.add(case.subject)
        else:
            unlabelled += [] if labels else [recording.name]
            has_alarm = isinstance(case.source, Entry) and case.source.alarm
            finds_beats = model.classifier.beat_delay is not None
            if labels or (finds_beats and (has_alarm or len(recording.beats()))):
                main.run(case, recording)
                _run_sweeps(model, sweeps, case, recording)
        progress("Scoring", done / total)
    for trial in (main, *(trial for own in sweeps.values() for trial in own.values())):
        trial.outcomes[:] = [each for each in trial.outcomes if each.subject not in known]
    _check_something_was_scored(main, ", ".join(names), len(known), len(unlabelled))
    return {
        "model": model.recipe.name,
        "int8": model.is_int8,
        "data": names,
        "level": None if level is None else str(level),
        "subjects_left_out": len(known),
        "recordings_without_labels": unlabelled,
        "recordings_of_noise": noise,
        **main.scores(by_subject=True),
        **{
            kind: {name: trial.scores(by_subject=False) for name, trial in own.items()}
            for kind, own in sweeps.items()
        },
    }


def score(
    model: Model,
    cases: Sequence[Case],
    *,
    level: LevelName | None = None,
    reconstruct: Reconstruct = "flagged",
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Score these cases, whether or not the model has seen them."""
    trial = Trial(model, level, reconstruct, [])
    for done, case in enumerate(cases, 1):
        trial.run(case, case.open())
        progress("Scoring", done / len(cases))
    return trial.scores(by_subject=True)


def score_labels(
    model: Model, cases: Sequence[Case], labels: Sequence[ArrayLike]
) -> dict[str, Any]:
    """Score another classifier by the model's rules: its windows, episodes and verdicts.

    For each case, give one of `model.labels` a whole window, laid end to end from its start.
    The scores are those of `score`, less cost and PRD, and are not split by subject.
    """
    if not cases or len(labels) != len(cases):
        raise SubnyqError(
            f"{len(labels)} lists of labels came with {len(cases)} cases; give one a case"
        )
    outcomes = [
        judge_labels(model, case, _checked(model, case, own))
        for case, own in zip(cases, labels, strict=True)
    ]
    return Trial(model, None, "none", outcomes).scores(by_subject=False)


def _was_reviewed(model: Model, recording: Recording) -> bool:
    """Say whether the model has learned from a stream of it."""
    if not (model.card.continued_from and recording.channels):
        return False
    return not set(model.card.seen).isdisjoint(fingerprints_of(model, recording))


def _checked(model: Model, case: Case, labels: ArrayLike) -> Names:
    """Refuse labels that stop early, or the time after them would silently go unscored."""
    called, window_s = np.asarray(labels, object), model.recipe.signal.window_s
    needed = max([1, *(int(span.end_s / window_s + 1e-6) for span in case.spans)])
    if called.ndim != 1 or len(called) < needed:
        raise SubnyqError(
            f"subject {case.subject}: the labels have shape {called.shape}; "
            f"give one for each {window_s:g} s window, {needed} or more"
        )
    if unknown := set(called) - set(model.labels):
        raise SubnyqError(
            f"subject {case.subject}: {min(map(str, unknown))} is no label of the model; "
            f"use {', '.join(model.labels)}"
        )
    return called


def _sweeps(model: Model) -> dict[str, dict[str, Trial]]:
    levels = {each.name: Trial(model, each.name, "flagged", []) for each in model.sensor.levels}
    points = {}
    for name, settings in model.recipe.controller.operating_points().items():
        with suppress(SubnyqError):  # a budget that this model's levels can't keep
            points[name] = Trial(model.changed(settings), None, "flagged", [])
    return {"levels": levels, "operating_points": points}


def _run_sweeps(
    model: Model, sweeps: dict[str, dict[str, Trial]], case: Case, recording: Recording
) -> None:
    """Give up on the levels that need a channel which this recording lacks."""
    if sweeps:
        usable = model.sensor.usable(connect(recording, model.recipe.signal)[1].mask)
        for level in np.flatnonzero(~usable):
            sweeps["levels"].pop(model.sensor.levels[level].name, None)
    for own in sweeps.values():
        for trial in own.values():
            trial.run(case, recording)


def _check_something_was_scored(trial: Trial, data: str, known: int, unlabelled: int) -> None:
    places = {place[0] for outcome in trial.outcomes for place in outcome.named}
    if any(outcome.present for outcome in trial.outcomes) or places & {"beats", "alarms"}:
        return
    if trial.outcomes:
        labels = ", ".join(trial.model.labels)
        raise SubnyqError(f"{data}: the model knows none of its labels; use some of {labels}")
    if known:
        raise SubnyqError(
            f"{data}: no subject is left to score, as the model was fitted or tuned on {known}.\n"
            "Add a split column that marks some subjects train and the others test, then train "
            "again."
        )
    if unlabelled:
        raise SubnyqError(f"{data}: its records have no rhythm notes; add a label column")
    raise SubnyqError(f"{data}: holds only noise; name labelled recordings")


def _runnable(model: Model, recording: Recording) -> Recording:
    """Every record counts, so one too short to run stands as a gap of the shortest length."""
    signal = model.recipe.signal
    length = model.classifier.shortest * signal.window
    if recording.duration_s * signal.rate_hz >= length:
        return recording
    channels = [recording.channels[index] for index in connect(recording, signal)[0]]
    return Recording.from_array(
        np.full((length, len(channels)), np.nan),
        rate_hz=signal.rate_hz,
        unit=[channel.unit for channel in channels],
        channels=[channel.name for channel in channels],
    )

"""Goes on from a trained model: its classifier learns, and its other stages stay as they are."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from subnyq.errors import SubnyqError, naming
from subnyq.evaluation.cases import NO_LABEL, read_cases
from subnyq.io import DataSet, Span
from subnyq.io.files import is_file
from subnyq.link.stream import Stream
from subnyq.pipeline.model import Parent
from subnyq.pipeline.recipe import Recipe, shipped
from subnyq.progress import Progress
from subnyq.results.corrections import CORRECTIONS, check_within, read_corrections
from subnyq.results.fingerprints import fingerprints_in
from subnyq.results.folder import find_results
from subnyq.results.model import FORMER, Model
from subnyq.results.readers import read_summary, stream_in
from subnyq.results.reviewed import decided_spans
from subnyq.results.streams import open_stream
from subnyq.results.summary import labels_to_give
from subnyq.training.contracts import with_plain_weights
from subnyq.training.lessons import Course, Lesson, lessons_of

REVIEWS = "reviewed results"
"""What a card calls them, as a folder's name may be a patient's."""


def continue_from(
    parent: Model,
    recipe: Recipe,
    data_sets: Sequence[DataSet],
    folders: Sequence[Path],
    seed: int,
    progress: Progress,
) -> Model:
    model, lessons = _with_recipe(parent, recipe), list[Lesson]()
    card, seen = model.card, set(parent.card.seen)
    studies = [study for folder in folders for study in _reviewed(folder)]
    for done, (folder, spans) in enumerate(studies, 1):
        with naming(folder):
            _check_labels(model, spans)
            stream = _open(stream_in(folder), model)
            seen |= fingerprints_in(model, stream.items)
            lessons += lessons_of(model, stream, spans)
        progress("Reading", done / len(studies))
    cases = read_cases(data_sets, "train", recipe.labels.notes) if data_sets else ()
    for case, recording in cases:
        if recording.channels and {span.label for span in case.spans} - {recipe.labels.noise}:
            with naming(recording.origin):
                spans = case.merged(recipe.labels).spans
                _check_labels(model, spans)
                lessons += lessons_of(model, recording, spans)
            seen.add(recording.digest())
    with naming(", ".join([*map(str, folders), *(each.name for each in data_sets)])):
        course = Course(model, lessons, seed, progress)
    settings: Any = recipe.classifier
    learned = with_plain_weights(settings.refit, f"the {settings.kind} classifier")(course)
    model = Model(model.recipe, model.classes, {**parent.weights, **learned}, card)
    card.seed, card.seen, card.validation = seed, sorted(seen), {}
    card.data |= {each.name: each.credit for each in data_sets} | dict.fromkeys(
        [REVIEWS] * bool(studies)
    )
    wrong = {"wrong_before": course.wrong, "wrong_after": course.wrong_by(model)}
    card.continued_from.append(
        Parent(
            name=parent.recipe.name,
            key=f"{parent.key:08x}",
            windows=int((course.labels != NO_LABEL).sum()),
            **{name: int(own.sum()) for name, own in wrong.items()},
        )
    )
    return model


def _open(path: Path, model: Model) -> Stream:
    if model.reader_of(path) is not model:
        former = shipped(FORMER, ".model")[model.recipe.name]
        raise SubnyqError(
            f"the {model.recipe.name} of 0.1.0 sensed this in another way.\nRun the recording "
            f"again, which keeps its corrections; or go on from that model, {former}"
        )
    return open_stream(path, model)


def _with_recipe(parent: Model, recipe: Recipe) -> Model:
    """Give the parent's weights the recipe, which may differ only in what they don't depend on."""
    if not hasattr(parent.recipe.classifier, "refit"):
        raise SubnyqError(
            f"--from: a {parent.recipe.classifier.kind} classifier can't go on learning; train anew"
        )
    kinds = ([each.kind for each in own.stages.values()] for own in (recipe, parent.recipe))
    channels = parent.recipe.signal.channels
    try:
        if next(kinds) != next(kinds):
            raise ValueError("its stages are of other kinds")
        if channels.items() <= recipe.signal.channels.items() or not recipe.signal.channels:
            recipe = recipe.changed({"signal.channels": channels})
        model = Model(recipe, parent.classes, parent.weights, parent.card.model_copy(deep=True))
        if model.sensing_key != parent.sensing_key:
            raise ValueError("its sensing differs")
        if absent := set(recipe.labels.flagged) - set(parent.classes):
            raise ValueError(f"it flags {min(absent)}")
        model.monitor()
    except ValueError as error:
        raise SubnyqError(
            f"--from: the recipe {recipe.name} doesn't fit the model {parent.recipe.name} "
            f"({error}); give the recipe and the --set values that it was trained with"
        ) from error
    return model


def _reviewed(root: Path) -> list[tuple[Path, tuple[Span, ...]]]:
    studies = []
    for folder in find_results(root):
        if is_file(folder / CORRECTIONS):
            summary = read_summary(folder)
            corrections = read_corrections(folder, labels_to_give(summary))
            with naming(folder):
                check_within(corrections, summary["duration_s"])
            if spans := decided_spans(corrections):
                studies.append((folder, spans))
    if not studies:
        raise SubnyqError(
            f"{root}: holds no result in which a stretch has been labelled; use `subnyq review`"
        )
    return studies


def _check_labels(model: Model, spans: Sequence[Span]) -> None:
    rules = model.recipe.labels
    if new := {span.label for span in spans} - {*model.labels, *rules.unscored, rules.noise}:
        raise SubnyqError(
            f"the model has no label {min(new)}, and can't gain one; "
            f"use {', '.join(model.labels)}, or train without --from"
        )

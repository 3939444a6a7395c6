"""Holds a kind to its protocol once, in training, so that the run loop needn't check."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from subnyq.errors import SubnyqError
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.stages import Classifier, Decisions, Measurements, Outputs, Weights
from subnyq.pipeline.stages.stage import STAGES
from subnyq.training.corpus import Trainer
from subnyq.training.job import Job
from subnyq.training.tracks import Track, tile

TRIED = 7
"""Windows that a classifier is tried on."""


def with_plain_weights(fit: Trainer, owner: str) -> Trainer:
    """Refuse weights that a model file could hold only as a pickle."""

    def checked(job: Job) -> dict[str, Weights]:
        learned = fit(job)
        if not isinstance(learned, Mapping) or not all(
            stage in STAGES and isinstance(own, Mapping) for stage, own in learned.items()
        ):
            raise SubnyqError(f"{owner}'s fit must return {{stage: {{name: array}}}}")
        for own in learned.values():
            for name, array in own.items():
                if not isinstance(array, np.ndarray | np.generic) or array.dtype.hasobject:
                    raise SubnyqError(
                        f"{owner}'s fit gave {name} as {type(array).__name__}, and a model holds "
                        "no Python objects; give NumPy arrays of numbers or text"
                    )
                if not re.fullmatch(r"[^/\\]+", name):
                    raise SubnyqError(f"{owner}'s fit named an array {name!r}; use no slash")
        return learned

    return checked


def check_stages(model: Pipeline, tracks: Sequence[Track]) -> None:
    """Check the event tables that the stages declare, and try the classifier."""
    classifier = model.classifier
    for stage in filter(None, (classifier, model.decoder)):
        for name, columns in stage.events.items():
            if name == "beats" and "time_s" not in columns[:1]:
                raise SubnyqError("the table beats must start with time_s")
            if not (columns and columns[0].endswith("_s")):
                raise SubnyqError(f"the table {name} must start with a time, such as start_s")
    windows, _ = tile(max(tracks, key=lambda track: len(track.samples)), model.recipe)

    def measure(context: int) -> Measurements:
        tried = np.arange(context + TRIED) % len(windows)
        return model.sensor.measure(windows[tried], model.controller().start)

    find_fault = partial(_find_fault, classifier, len(model.classes))
    fault = find_fault(classifier.classify(measure(classifier.past + classifier.future)))
    fault = fault or find_fault(classifier.push(classifier.start(), measure(classifier.overlap)))
    if fault:
        raise SubnyqError(f"the {model.recipe.classifier.kind} classifier {fault}")


def _find_fault(classifier: Classifier, classes: int, decisions: object) -> str | None:
    if not isinstance(decisions, Decisions):
        return f"gave {type(decisions).__name__}; return Decisions(probabilities)"
    outputs = decisions.outputs or Outputs()
    shapes: dict[str, tuple[object, tuple[int, ...]]] = {
        "probabilities": (decisions.probabilities, (TRIED, classes))
    }
    if decisions.codes is not None:
        shapes["codes"] = decisions.codes, (TRIED, classifier.code_size)
    for name, values in outputs.columns.items():
        if name not in classifier.columns:
            return f"gave the column {name}; declare it in columns"
        shapes[name] = values, (TRIED,)
    for name, (array, shape) in shapes.items():
        if (found := np.shape(np.asarray(array))) != shape:
            return (
                f"gave {name} of shape {found} for {TRIED} windows between its past and future; "
                f"give {shape}"
            )
    for name, table in outputs.events.items():
        if set(table) != set(classifier.events.get(name, ())):
            return f"gave the table {name} with {', '.join(table)}; declare just those in events"
    return None

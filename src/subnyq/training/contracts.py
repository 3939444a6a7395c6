"""Holds a kind to its protocol once, in training, so that the run loop needn't check."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from subnyq.errors import SubnyqError
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.stages import Classifier, Decisions, Decoder, Measurements, Outputs, Weights
from subnyq.pipeline.stages.controller import Counters
from subnyq.pipeline.stages.stage import STAGES
from subnyq.training.tracks import Track, tile

TRIED = 7
"""Windows that a stage is tried on."""


def with_plain_weights[Given](
    fit: Callable[[Given], dict[str, Weights]], owner: str
) -> Callable[[Given], dict[str, Weights]]:
    """Refuse weights that a model file could hold only as a pickle."""

    def checked(job: Given) -> dict[str, Weights]:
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
    """Check the event tables that the stages declare, and try each stage."""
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

    find_fault = partial(_classifier_fault, classifier, len(model.classes))
    fault = find_fault(classifier.classify(measure(classifier.past + classifier.future)))
    fault = fault or find_fault(classifier.push(classifier.start(), measure(classifier.overlap)))
    if fault:
        raise SubnyqError(f"the {model.recipe.classifier.kind} classifier {fault}")
    if fault := _controller_fault(model):
        raise SubnyqError(f"the {model.recipe.controller.kind} controller {fault}")
    decoder, settings = model.decoder, model.recipe.decoder
    if decoder and settings:
        measurements = measure(2 * decoder.context)
        codes = np.zeros((len(measurements), classifier.code_size), np.float32)
        waveforms, shape = decoder.decode(measurements, codes), (TRIED, model.recipe.signal.window)
        fault = _shape_fault("waveforms", waveforms, shape)
        if fault := fault or _outputs_fault(decoder, decoder.describe(waveforms)):
            raise SubnyqError(f"the {settings.kind} decoder {fault}")


def _classifier_fault(classifier: Classifier, classes: int, decisions: object) -> str | None:
    if not isinstance(decisions, Decisions):
        return f"gave {type(decisions).__name__}; return Decisions(probabilities)"
    fault = _shape_fault("probabilities", decisions.probabilities, (TRIED, classes))
    if decisions.codes is not None:
        fault = fault or _shape_fault("codes", decisions.codes, (TRIED, classifier.code_size))
    return fault or _outputs_fault(classifier, decisions.outputs or Outputs())


def _controller_fault(model: Pipeline) -> str | None:
    controller, classes, count = model.controller(), len(model.classes), len(model.sensor.levels)
    state: Counters = {}
    certain = np.eye(classes, dtype=np.float32)
    for probabilities in (*certain[:, None], np.full_like(certain, 1 / classes), certain[:0]):
        try:
            level: object = controller.choose(state, controller.start, probabilities)
        except (ValueError, IndexError) as error:
            if len(probabilities):
                raise
            return f"fails after a gap, when probabilities has no rows ({error})"
        if not isinstance(level, int | np.integer) or not 0 <= level < count:
            return f"chose {level!r}; return a level's position, from 0 to {count - 1}"
    for name, value in state.items():
        if not isinstance(value, int | float | np.number):
            return f"keeps {name} as {type(value).__name__}; keep only numbers in its state"
    return None


def _outputs_fault(stage: Classifier | Decoder, outputs: Outputs) -> str | None:
    for name, values in outputs.columns.items():
        if name not in stage.columns:
            return f"gave the column {name}; declare it in columns"
        if fault := _shape_fault(name, values, (TRIED,)):
            return fault
    for name, table in outputs.events.items():
        if set(table) != set(stage.events.get(name, ())):
            return f"gave the table {name} with {', '.join(table)}; declare just those in events"
    return None


def _shape_fault(name: str, array: object, shape: tuple[int, ...]) -> str | None:
    if (found := np.shape(np.asarray(array))) == shape:
        return None
    return f"gave {name} of shape {found} for {TRIED} windows and their context; give {shape}"

"""The rhythm classifier's share of the C library, and its self-test."""

from enum import IntEnum
from pathlib import Path

import numpy as np

from subnyq.arrays import Indices, Integers
from subnyq.integer.samples import UNIT_GAIN, from_adc
from subnyq.integer.scripts import (
    GAIN,
    NodeAction,
    Script,
    decision_rows,
    node_trial,
    trial_readings,
)
from subnyq.methods.rhythm import inputs, integer
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.stages import CForm, Measurements


class ClassifierAction(IntEnum):
    START_CLASSIFIER = len(NodeAction)
    PUSH_CLASSIFIER = START_CLASSIFIER + 1
    FINISH_CLASSIFIER = START_CLASSIFIER + 2


def c_form(model: Pipeline) -> CForm:
    level = model.controller(model.level_alone).start
    readings = trial_readings(model.recipe.signal.window)
    scripts = node_trial(model, readings), classifier_script(model, readings, level, gain=GAIN)
    context = {
        "rhythm": inputs,
        "integer_rhythm": integer,
        "outputs": ["logits"],
        "actions": [*NodeAction, *ClassifierAction],
        "vectors": np.concatenate(scripts),
        "level_alone": level,
    }
    parts = {"classifier": ("sensor", "classifier", "network", "decision")}
    return CForm(Path(__file__).with_name("templates"), ("classifier.c",), parts, context)


def classifier_script(
    model: Pipeline, readings: Indices, level: int, *, gain: int = UNIT_GAIN
) -> Integers:
    """Record the classifier of a node that decides alone."""
    signal, classifier, script = model.recipe.signal, model.classifier, Script()
    count = len(readings) // signal.window
    windows = from_adc(readings[: count * signal.window], gain, signal).reshape(count, -1, 1)
    sensed = model.sensor.measure(windows, level)
    gap = model.sensor.measure(np.zeros((classifier.past, signal.window, 1), np.float32), level)
    probabilities = classifier.classify(Measurements.join([gap, sensed, gap])).probabilities
    decisions = decision_rows(model, 0, sensed, probabilities)
    settled = max(0, count - classifier.future)
    script.add(ClassifierAction.START_CLASSIFIER, [gain, level], [])
    script.add(ClassifierAction.PUSH_CLASSIFIER, readings, decisions[:settled].ravel())
    script.add(ClassifierAction.FINISH_CLASSIFIER, [], decisions[settled:].ravel())
    return script.words()

"""The rhythm classifier's share of the C library, and its self-test."""

from enum import IntEnum
from pathlib import Path

import numpy as np

from subnyq.arrays import Floats, Indices, Integers
from subnyq.integer.arithmetic import CERTAIN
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
from subnyq.pipeline import episode_rule, event_rules
from subnyq.pipeline.measurements import find_flat
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.stages import CForm, Measurements, beats

CHECKSUM_FACTOR = 65_599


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
        "outputs": ["logits", "beats"][: 1 + bool(model.classifier.beat_delay)],
        "episode_rule": episode_rule,
        "event_rules": event_rules,
        "signs": beats,
        "rules": event_rules.rules_of(model.recipe.events, model.recipe.signal.window_s)[0],
        "checksum_factor": CHECKSUM_FACTOR,
        "actions": [*NodeAction, *ClassifierAction],
        "vectors": np.concatenate(scripts),
        "level_alone": level,
    }
    parts = {"classifier": ("sensor", "classifier", "network", "decision")}
    return CForm(
        Path(__file__).with_name("templates"),
        ("classifier.c",),
        parts,
        context,
        has_episode_rule=True,
        switch="CLASSIFIER",
    )


def classifier_script(
    model: Pipeline, readings: Indices, level: int, *, gain: int = UNIT_GAIN
) -> Integers:
    """Record the classifier of a node that decides alone."""
    signal, classifier, script = model.recipe.signal, model.classifier, Script()
    count = len(readings) // signal.window
    windows = from_adc(readings[: count * signal.window], gain, signal).reshape(count, -1, 1)
    sensed = model.sensor.measure(windows, level)
    gap = model.sensor.measure(np.zeros((classifier.past, signal.window, 1), np.float32), level)
    decided = classifier.push(classifier.start(), Measurements.join([gap, gap, sensed, gap]))
    probabilities = decided.probabilities[classifier.future :]
    decisions = decision_rows(model, 0, sensed, probabilities)
    findings = [_apply_operating_point(model, sensed, probabilities, decisions)]
    if decided.beats is not None and classifier.beat_delay:
        signs = decided.beats[classifier.beat_delay * beats.QUARTERS :]
        findings += _watch(model, windows, sensed, signs)
    checksums = [*map(_checksum, findings), 0, 0][:3]
    settled = max(0, count - classifier.future)
    script.add(ClassifierAction.START_CLASSIFIER, [gain, level], [])
    script.add(ClassifierAction.PUSH_CLASSIFIER, readings, decisions[:settled].ravel())
    script.add(ClassifierAction.FINISH_CLASSIFIER, [], [*decisions[settled:].ravel(), *checksums])
    return script.words()


def _apply_operating_point(
    model: Pipeline, sensed: Measurements, probabilities: Floats, decisions: Indices
) -> Indices:
    """Put the threshold's labels into `decisions`, and return each episode's start and stop."""
    count, rule = len(sensed), episode_rule.rule_of(model.recipe)
    labels, shares, scores = episode_rule.call_all(probabilities, model.flagged, sensed.levels)
    is_called = np.zeros(count, bool)
    episodes, _ = episode_rule.find_episodes(scores, rule, is_called)
    called = np.arange(count), is_called.astype(int)
    decisions[:, 1], decisions[:, 2] = labels[called], shares[called] * CERTAIN
    return episodes


def _watch(
    model: Pipeline, windows: Floats, sensed: Measurements, signs: Integers
) -> list[Indices]:
    """Return the beats and the events, as the C lists their fields."""
    signal, room = model.recipe.signal, event_rules.MOST_ROWS * (len(sensed) + 1)
    states = np.where(sensed.readable, event_rules.SOUND, event_rules.INVALID).astype(np.int32)
    states[find_flat(windows, sensed, signal.resolution)] = event_rules.FLAT
    rules = event_rules.rules_of(model.recipe.events, signal.window_s)
    heart = event_rules.start_heart(0).view(event_rules.HEART)
    found, events = np.empty(room, event_rules.BEAT), np.empty(room, event_rules.EVENT)
    count, given, _ = event_rules.watch(signs, states, states.copy(), rules, heart, found, events)
    events = events[: given + event_rules.close_all(heart, events[given:])]
    fields = (events[name] for name in ("kind", "start", "end", "is_open", "intervals", "beating"))
    rows = np.column_stack([*fields, event_rules.confidence(events, CERTAIN)])
    return [found[:count].view(np.int64), rows]


def _checksum(values: Indices) -> int:
    total = 0
    for value in values.ravel().tolist():
        total = (total * CHECKSUM_FACTOR + value) % 2**32
    return total >> 1

"""The activity node in C, and its self-test."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from pathlib import Path

import numpy as np

from subnyq.arrays import Indices, Integers
from subnyq.integer.scripts import Script, decision_rows
from subnyq.methods.motion import features, unknown
from subnyq.methods.motion.sensor import BurstSensor
from subnyq.pipeline.measurements import FULL_SCALE, INVALID
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.stages import (
    CForm,
    require,
)
from subnyq.pipeline.stages.controller import Counters

ACTIVITY_WINDOWS = 32


class ActivityAction(IntEnum):
    START = 0
    PUSH_BURST = 1
    SET_GOAL = 2


def c_form(model: Pipeline) -> CForm:
    context = {
        "motion": features,
        "unknown": unknown,
        "outputs": ["logits", "memory"],
        "actions": ActivityAction,
        "vectors": _self_test(model),
    }
    files: tuple[str, ...] = ("features.h", "controller.h", "node.c")
    files += ("unknown.h",) * ("unknown" in model.weights["classifier"])
    parts = {"node": ("node", "network", "decision")}
    return CForm(Path(__file__).with_name("templates"), files, parts, context)


def activity_script(
    model: Pipeline,
    counts: Indices,
    channels: Sequence[int] | None = None,
    goals: Mapping[int, Mapping[str, object]] | None = None,
) -> Integers:
    """Record the activity node in closed loop over (samples, channels), on a device that has
    these channels or else all. `goals` are set before the windows of those numbers."""
    sensor, window, script = (
        require(model.sensor, BurstSensor),
        model.recipe.signal.window,
        Script(),
    )
    channels = channels or range(counts.shape[1])
    mask = sum(1 << channel for channel in channels)
    controller = model.controller(None, mask)
    level, memory = controller.start, None
    state: Counters = {}
    script.add(ActivityAction.START, channels, [True])
    for number in range(len(counts) // window):
        if goals and number in goals:
            controller, state = model.with_controller(goals[number]).controller(None, mask), {}
            level, own_terms = controller.start, vars(controller)
            script.add(ActivityAction.SET_GOAL, [own_terms["goal"], own_terms["amount"]], [True])
        own, burst = counts[number * window :][:window], sensor.bursts[level]
        sensed = sensor.measure_reads(own.T[sensor.masks[level]][None], level)
        probabilities, memory, *_ = model.classifier.classify(sensed, memory)
        ticks = np.arange(window)[burst.times(window)]
        with_gyroscope = np.arange(burst.samples) >= burst.samples - burst.gyroscope_samples
        reads = np.column_stack([ticks, with_gyroscope]).ravel()
        outputs = np.r_[level, reads, decision_rows(model, number, sensed, probabilities)[0]]
        script.add(ActivityAction.PUSH_BURST, own[ticks].ravel(), outputs)
        level = controller.choose(state, level, probabilities[sensed.readable])
    return script.words()


def _self_test(model: Pipeline) -> Integers:
    """Rest and movement of every vigour, each way up."""
    signal, random = model.recipe.signal, np.random.default_rng(0)
    usual, spreads = model.weights["classifier"]["scales"] / signal.resolution
    shape = ACTIVITY_WINDOWS, 1, len(usual)
    cycles = np.arange(signal.window)[:, None] * random.uniform(0.02, 0.06, (shape[0], 1, 1))
    vigour = random.choice([0.02, 0.3, 1, 3], (shape[0], 1, 1))
    swing = vigour * np.sin(2 * np.pi * (cycles + random.random(shape)))
    posture = random.normal(0, 2, shape) * ~np.array(signal.gyroscopes)
    counts = np.rint(usual + spreads * (posture + swing)).astype(np.int64)
    counts[7, -1, 0] = INVALID
    counts[15] = counts[15, 0]
    counts[19, -1, 0] = FULL_SCALE + 1
    counts[23] = random.integers(-FULL_SCALE, FULL_SCALE, counts[23].shape)
    counts[:3] = counts[0, 0] + random.integers(-2, 3, counts[:3].shape)  # not yet worn
    return activity_script(model, counts.reshape(-1, len(usual)))

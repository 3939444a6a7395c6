"""Scripts for the C library to replay: inputs, with the outputs of the Python reference."""

from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum

import numpy as np

from subnyq.arrays import Floats, Indices, Integers
from subnyq.integer.arithmetic import CERTAIN
from subnyq.integer.model import IntegerModel
from subnyq.integer.samples import UNIT_GAIN, from_adc
from subnyq.runtime.feed import Feed
from subnyq.runtime.node import Node
from subnyq.stages.measurements import Measurements
from subnyq.stages.sensors.bursts import BurstSensor


class EcgAction(IntEnum):
    START_NODE = 0
    PUSH_NODE = 1
    RECEIVE = 2
    FINISH_NODE = 3
    START_CLASSIFIER = 4
    PUSH_CLASSIFIER = 5
    FINISH_CLASSIFIER = 6


class ActivityAction(IntEnum):
    START = 0
    PUSH_BURST = 1


Numbers = Sequence[int] | Indices


class Script:
    def __init__(self) -> None:
        self._parts: list[Numbers] = []

    def add(self, action: IntEnum, inputs: Numbers, outputs: Numbers) -> None:
        self._parts += [[action, len(inputs), len(outputs)], inputs, outputs]

    def words(self) -> Integers:
        return np.concatenate([np.asarray(part, np.int32) for part in self._parts])


def node_script(
    model: IntegerModel,
    readings: Indices,
    reply: Callable[[bytes], bytes],
    *,
    gain: int = UNIT_GAIN,
    lead: str = "",
    block: int = 32,
) -> Integers:
    """Record the ECG node. `reply` gets each frame, and returns what the node then hears."""
    signal, script = model.recipe.signal, Script()
    node = Node(model, Feed(signal.rate_hz, (0,), 1, lead))

    def exchange(action: EcgAction, inputs: Numbers, frames: Iterable[bytes]) -> None:
        sent = list(frames)
        script.add(action, inputs, list(b"".join(sent)))
        for heard in filter(None, [reply(frame) for frame in sent]):
            node.receive(heard)
            exchange(EcgAction.RECEIVE, list(heard), node.finish() if ended else node.push([]))

    ended, samples = False, from_adc(readings, gain, signal)
    exchange(EcgAction.START_NODE, [gain, *lead.encode()], node.push([]))
    for start in range(0, len(readings), block):
        part = slice(start, start + block)
        exchange(EcgAction.PUSH_NODE, readings[part], node.push(samples[part]))
    ended = True
    exchange(EcgAction.FINISH_NODE, [], node.finish())
    return script.words()


def classifier_script(
    model: IntegerModel, readings: Indices, level: int, *, gain: int = UNIT_GAIN
) -> Integers:
    """Record the rhythm classifier of a node that decides alone."""
    signal, classifier, script = model.recipe.signal, model.classifier, Script()
    count = len(readings) // signal.window
    windows = from_adc(readings[: count * signal.window], gain, signal).reshape(count, -1, 1)
    sensed = model.sensor.measure(windows, level)
    gap = model.sensor.measure(np.zeros((classifier.past, signal.window, 1), np.float32), level)
    probabilities, _ = classifier.classify(Measurements.join([gap, sensed, gap]))
    decisions = _decisions(model, 0, sensed, probabilities)
    settled = max(0, count - classifier.future)
    script.add(EcgAction.START_CLASSIFIER, [gain, level], [])
    script.add(EcgAction.PUSH_CLASSIFIER, readings, decisions[:settled].ravel())
    script.add(EcgAction.FINISH_CLASSIFIER, [], decisions[settled:].ravel())
    return script.words()


def activity_script(
    model: IntegerModel, counts: Indices, channels: Sequence[int] | None = None
) -> Integers:
    """Record the activity node in closed loop over (samples, channels), on a device that has
    these channels or else all."""
    sensor, window, script = model.sensor, model.recipe.signal.window, Script()
    assert isinstance(sensor, BurstSensor)
    channels = channels or range(counts.shape[1])
    controller = model.controller(None, sum(1 << channel for channel in channels))
    level, memory = controller.start, None
    script.add(ActivityAction.START, channels, [True])
    for number in range(len(counts) // window):
        own, burst = counts[number * window :][:window], sensor.bursts[level]
        sensed = sensor.measure_reads(own.T[sensor.masks[level]][None], level)
        probabilities, memory = model.classifier.classify(sensed, memory)
        ticks = np.arange(window)[burst.times(window)]
        turning = np.arange(burst.samples) >= burst.samples - burst.gyroscope_samples
        reads = np.column_stack([ticks, turning]).ravel()
        outputs = np.r_[level, reads, _decisions(model, number, sensed, probabilities)[0]]
        script.add(ActivityAction.PUSH_BURST, own[ticks].ravel(), outputs)
        level = controller.choose(level, probabilities[sensed.readable])
    return script.words()


def _decisions(
    model: IntegerModel, first: int, sensed: Measurements, probabilities: Floats
) -> Indices:
    """Return rows of the window's number, its label, the confidence, and every probability."""
    shares = (probabilities * CERTAIN).astype(np.int64) * sensed.readable[:, None]
    labels = np.where(sensed.readable, shares.argmax(axis=1), len(model.labels) - 1)
    confidence = np.where(sensed.readable, shares.max(axis=1), CERTAIN)
    return np.column_stack([first + np.arange(len(shares)), labels, confidence, shares])

"""Scripts for the C library to replay: inputs, with the outputs of the Python reference."""

from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime, timedelta
from enum import IntEnum

import numpy as np

from subnyq.arrays import Floats, Indices, Integers
from subnyq.integer.arithmetic import CERTAIN
from subnyq.integer.samples import UNIT_GAIN, from_adc
from subnyq.io import simulate_ecg
from subnyq.link.frames import HEADER, REQUEST, WHOLE, Frame, Header, write_frame
from subnyq.pipeline.feed import Feed
from subnyq.pipeline.measurements import INVALID, Measurements
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.node import Node

GAIN = UNIT_GAIN * 3 // 8
TRIAL_WINDOWS = 12
BOOT, SERIAL, START_S = 70_000, 123_456_789, 1_800_000_000
SESSION = Header("", 0, 0, serial=SERIAL, boot=BOOT).session


class NodeAction(IntEnum):
    START_NODE = 0
    PUSH_NODE = 1
    RECEIVE = 2
    FINISH_NODE = 3
    MARK_NODE = 4


Numbers = Sequence[int] | Indices


class Script:
    def __init__(self) -> None:
        self._parts: list[Numbers] = []

    def add(self, action: IntEnum, inputs: Numbers, outputs: Numbers) -> None:
        self._parts += [[action, len(inputs), len(outputs)], inputs, outputs]

    def words(self) -> Integers:
        return np.concatenate([np.asarray(part, np.int32) for part in self._parts])


def node_script(
    model: Pipeline,
    readings: Indices,
    reply: Callable[[bytes], bytes],
    *,
    gain: int = UNIT_GAIN,
    lead: str = "",
    block: int = 32,
    marks: Collection[int] = (),
) -> Integers:
    """Record a node on a link. `reply` gets each frame, and returns what the node then hears.

    The button is pressed after the blocks that hold the samples `marks`.
    """
    signal, script = model.recipe.signal, Script()
    feed, began = Feed(signal.rate_hz, (0,), 1, lead), datetime(1970, 1, 1) + timedelta(0, START_S)
    node = Node(model, feed, serial=SERIAL, boot=BOOT, start=began)

    def exchange(action: NodeAction, inputs: Numbers, frames: Iterable[bytes]) -> None:
        sent = list(frames)
        script.add(action, inputs, list(b"".join(sent)))
        for heard in filter(None, [reply(frame) for frame in sent]):
            node.receive(heard)
            exchange(NodeAction.RECEIVE, list(heard), node.finish() if ended else node.push([]))

    ended, samples = False, from_adc(readings, gain, signal)
    exchange(NodeAction.START_NODE, [gain, BOOT, SERIAL, START_S, *lead.encode()], node.push([]))
    for start in range(0, len(readings), block):
        part = slice(start, start + block)
        exchange(NodeAction.PUSH_NODE, readings[part], node.push(samples[part]))
        if any(start <= mark < start + block for mark in marks):
            node.mark()
            script.add(NodeAction.MARK_NODE, [], [])
    ended = True
    exchange(NodeAction.FINISH_NODE, [], node.finish())
    return script.words()


def trial_readings(window: int) -> Indices:
    """Return simulated ADC readings that reach the rare paths too."""
    # In samples and counts, so that a model of another signal is tested as well.
    duration_s = (TRIAL_WINDOWS * window + 7) / 256 + 1
    millivolts = simulate_ecg(duration_s, rate_hz=256).samples([0], 256)[:-256, 0]
    readings = np.rint(millivolts * 1000 * UNIT_GAIN / GAIN).astype(np.int64)
    readings[3 * window + 1] = INVALID
    readings[6 * window : 7 * window] = 40
    readings[9 * window : 10 * window] = np.random.default_rng(0).integers(-(2**22), 2**22, window)
    return readings


def node_trial(model: Pipeline, readings: Indices) -> Integers:
    finest = model.controller().finest
    top = len(model.sensor.levels) - 1 if finest is None else finest
    asked = (
        (min(1, top), 0, 0, WHOLE),
        (top, 1, TRIAL_WINDOWS, 0),
        (0, 2, 3, WHOLE),
        (0, 0, 0, HEADER),
    )
    rise, fetch, repeat, name = (
        write_frame(Frame(REQUEST, SESSION, *fields, bytes([number])), model.sensing_key)
        for number, fields in enumerate(asked)
    )
    replies = iter([rise, b"noise" + fetch + fetch, repeat + name])
    marks = 2 * model.recipe.signal.window, len(readings) - 1
    return node_script(
        model, readings, lambda _: next(replies, b""), gain=GAIN, lead="II", block=100, marks=marks
    )


def decision_rows(
    model: Pipeline, first: int, sensed: Measurements, probabilities: Floats
) -> Indices:
    """Return rows of the window's number, its label, the confidence, and every probability."""
    shares = (probabilities * CERTAIN).astype(np.int64) * sensed.readable[:, None]
    labels = np.where(sensed.readable, shares.argmax(axis=1), len(model.labels) - 1)
    confidence = np.where(sensed.readable, shares.max(axis=1), CERTAIN)
    return np.column_stack([first + np.arange(len(shares)), labels, confidence, shares])

"""The self-test's script. Its samples are simulated, and reach the rare paths too."""

import numpy as np

from subnyq.arrays import Integers
from subnyq.export.vectors import activity_script, classifier_script, node_script
from subnyq.integer.model import IntegerModel
from subnyq.integer.samples import UNIT_GAIN
from subnyq.io import simulate_ecg
from subnyq.io.frames import Frame, FrameWriter, Kind
from subnyq.stages.measurements import FULL_SCALE, INVALID

GAIN = UNIT_GAIN * 3 // 8
ECG_WINDOWS = 12
ACTIVITY_WINDOWS = 32


def ecg_vectors(model: IntegerModel, level_alone: int) -> Integers:
    window, top = model.recipe.signal.window, len(model.sensor.levels) - 1
    # In samples and counts, so that a model of another signal is tested as well.
    duration_s = (ECG_WINDOWS * window + 7) / 256 + 1
    millivolts = simulate_ecg(duration_s, rate_hz=256).samples([0], 256)[:-256, 0]
    readings = np.rint(millivolts * 1000 * UNIT_GAIN / GAIN).astype(np.int64)
    readings[3 * window + 1] = INVALID
    readings[6 * window : 7 * window] = 40
    readings[9 * window : 10 * window] = np.random.default_rng(0).integers(-(2**22), 2**22, window)

    writer = FrameWriter(model.key)
    raise_level = writer.write(Frame(Kind.REQUEST, min(1, top)))
    fetch = writer.write(Frame(Kind.REQUEST, top, 1, ECG_WINDOWS))
    replies = iter([raise_level, b"noise" + fetch + fetch])
    node = node_script(
        model, readings, lambda _: next(replies, b""), gain=GAIN, lead="II", block=100
    )
    return np.concatenate([node, classifier_script(model, readings, level_alone, gain=GAIN)])


def activity_vectors(model: IntegerModel) -> Integers:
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
    return activity_script(model, counts.reshape(-1, len(usual)))

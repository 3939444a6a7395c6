"""Inputs to test the engine with. No recording is among them."""

import numpy as np

from subnyq.arrays import Floats
from subnyq.hardware.design import Design
from subnyq.hardware.fixed_point import Words
from subnyq.hardware.host import Host
from subnyq.io.simulate import simulate_ecg
from subnyq.pipeline.model import Pipeline


def simulated_windows(model: Pipeline, count: int) -> Floats:
    """Windows of simulated ECG, the first half in AF."""
    # The engine sees no time axis, so whatever the model's rate, let a window hold a second.
    window = model.recipe.signal.window
    ecg = simulate_ecg(count, af=[(0, count / 2)])
    return ecg.samples([0], window).reshape(count, window)


def simulated_inputs(model: Pipeline, design: Design, count: int) -> Words:
    return Host(model, design, simulated_windows(model, count)).inputs


def extreme_inputs(design: Design) -> Words:
    """Zero, then full scale in four patterns, which drive the data path into saturation."""
    low, high, size = design.data.lowest, design.data.highest, design.measurements
    scattered = np.random.default_rng(0).choice([low, high], size)
    patterns = [0], [high], [low], [high, low], scattered
    return np.array([np.resize(pattern, size) for pattern in patterns], np.int64)

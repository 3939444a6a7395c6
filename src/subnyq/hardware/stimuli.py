"""Inputs to test the engine with. No recording is among them."""

import numpy as np

from subnyq.arrays import Doubles, Floats
from subnyq.hardware.core import Core
from subnyq.hardware.design import Design, Task
from subnyq.hardware.fixed_point import Words
from subnyq.io.simulate import simulate_ecg
from subnyq.results.model import Model
from subnyq.sparse.learning import unit_rows


def simulated_windows(model: Model, count: int) -> Floats:
    """Windows of simulated ECG, the first half in AF."""
    # The engine sees no time axis, so whatever the model's rate, let a window hold a second.
    window = model.recipe.signal.window
    ecg = simulate_ecg(count, af=[(0, count / 2)])
    return ecg.samples([0], window).reshape(count, window)


def sparse_measurements(core: Core, count: int) -> Doubles:
    """Mixtures of a few atoms each, with norms up to the largest that the core expects."""
    random, atoms = np.random.default_rng(0), core.solver.dictionary
    used = random.integers(len(atoms), size=(count, 1 + atoms.shape[1] // 10))
    rows = np.einsum("ru,rum->rm", random.standard_normal(used.shape), atoms[used])
    return np.asarray(unit_rows(rows) * np.linspace(1, 0.3, count)[:, None] * core.largest_norm)


def extreme_inputs(design: Design, task: Task = Task.LABEL) -> Words:
    """Zero, then full scale in four patterns, which drive the data path into saturation."""
    low, high, size = design.data.lowest, design.data.highest, design.input_words(task)
    scattered = np.random.default_rng(0).choice([low, high], size)
    patterns = [0], [high], [low], [high, low], scattered
    return np.array([np.resize(pattern, size) for pattern in patterns], np.int64)

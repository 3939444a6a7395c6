"""Drawing and scaling atoms, for both learners."""

import numpy as np

from subnyq.arrays import Floats


def unit_rows(matrix: Floats) -> Floats:
    """Scale each row to norm 1. Rows of zeros stay so."""
    norms = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))[:, None]
    scaled: Floats = matrix / np.where(norms > 0, norms, 1)
    return scaled


def draw_atoms(signals: Floats, count: int, random: np.random.RandomState) -> Floats:
    """Draw `count` unit atoms from the rows of `signals`."""
    chosen = signals[random.choice(len(signals), count, replace=count > len(signals))]
    # A little noise parts copies of one signal and gives a flat one a direction.
    noise = unit_rows(random.standard_normal(chosen.shape).astype(np.float32))
    return unit_rows(unit_rows(chosen) + np.float32(1e-3) * noise)

"""A matrix product for the run loop. BLAS rounds a row differently in each size of batch."""

import numpy as np

from subnyq.arrays import Floats
from subnyq.jit import compiled


@compiled
def product(rows: Floats, matrix: Floats) -> Floats:
    """Return `rows @ matrix`, skipping the zeros of `rows`."""
    out = np.zeros((len(rows), matrix.shape[1]), np.float32)
    for index in range(len(rows)):
        total = out[index]
        for inner in range(len(matrix)):
            weight, line = rows[index, inner], matrix[inner]
            if weight != 0:
                for column in range(len(total)):
                    total[column] += weight * line[column]
    return out

"""The sparse transform (equation 23 of TS-CAR)."""

import numpy as np
from numpy.typing import ArrayLike

from subnyq.arrays import Floats
from subnyq.errors import SubnyqError
from subnyq.sparse.checks import as_matrix

# Directions that the source codes barely use are dropped: their huge gains would fit only noise.
CUTOFF = 1e-4


def sparse_transform(source_codes: ArrayLike, target_codes: ArrayLike) -> Floats:
    """Fit the linear map from the codes of signals on one dictionary to their codes on another.

    Args:
        source_codes: Shape (rows, source atoms).
        target_codes: Shape (rows, target atoms).

    Returns:
        The T (source atoms, target atoms) that minimises ‖target_codes − source_codes @ T‖.
    """
    source = as_matrix(source_codes, "source_codes")
    target = as_matrix(target_codes, "target_codes")
    if len(source) != len(target) or len(source) == 0:
        raise SubnyqError(
            "source_codes and target_codes must code the same signals, at least one, "
            f"but have {len(source)} and {len(target)} rows"
        )
    return np.linalg.lstsq(source, target, rcond=CUTOFF)[0].astype(np.float32)

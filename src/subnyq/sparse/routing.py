"""`lasso`: the fastest route to a certified solution."""

from numpy.typing import ArrayLike

from subnyq.sparse.duality import TOLERANCE
from subnyq.sparse.kernels import Reals
from subnyq.sparse.proximal import fista


def lasso(
    signals: ArrayLike, dictionary: ArrayLike, penalty: float, *, tolerance: float = TOLERANCE
) -> Reals:
    """Minimise ½‖x − αD‖² + penalty·‖α‖₁ for each row x of `signals`."""
    return fista(signals, dictionary, penalty, tolerance=tolerance)

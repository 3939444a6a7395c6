"""Online dictionary learning (Mairal, Bach, Ponce and Sapiro, 2010)."""

# ruff: noqa: N803  (scikit-learn names the data X)

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from subnyq.arrays import Doubles, Floats
from subnyq.jit import compiled_sums
from subnyq.kernels.matrices import combine, padded
from subnyq.sparse.checks import as_count, as_positive
from subnyq.sparse.learning import Progress, batches, draw_atoms
from subnyq.sparse.routing import lasso

CODING_TOLERANCE = 0.05  # codes need not be exact while the dictionary still moves
FORGETTING = 20  # batch t keeps (1 - 1/t) ** FORGETTING of the statistics so far
DEAD_SHARE = 1e-6  # of the mean energy of an atom's codes


class OnlineDictionaryLearning(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Learn atoms of norm at most 1 that minimise the mean of ½‖x − αD‖² + penalty·‖α‖₁.

    Atoms that fall out of use are drawn afresh from the signals.

    Args:
        n_atoms: The size of the dictionary.
        penalty: The weight of the L1 norm. The default suits signals of norm 1.
        n_batches: How many mini-batches to learn from.
        batch_size: Signals in each.
        max_shift: Shift each signal drawn by up to this many samples, for data whose phase is
            arbitrary. It keeps the atoms from overfitting a small training set.
        random_state: One seed gives one dictionary.

    Attributes:
        components_: The dictionary, float32 of shape (atoms, features).
    """

    def __init__(
        self,
        n_atoms: int = 100,
        penalty: float = 0.1,
        *,
        n_batches: int = 200,
        batch_size: int = 256,
        max_shift: int = 0,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_atoms = n_atoms
        self.penalty = penalty
        self.n_batches = n_batches
        self.batch_size = batch_size
        self.max_shift = max_shift
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None, *, progress: Progress | None = None) -> Self:
        """Learn from signals X (rows, features), calling `progress(done, total)` on the way."""
        signals = validate_data(self, X, dtype=np.float32, order="C")
        n_atoms, penalty = as_count(self.n_atoms, "n_atoms"), as_positive(self.penalty, "penalty")
        random = check_random_state(self.random_state)

        storage = padded(n_atoms, signals.shape[1], signals.dtype)
        dictionary = storage[:, : signals.shape[1]]
        dictionary[:] = draw_atoms(signals, n_atoms, random)
        code_products = np.zeros((n_atoms, n_atoms), np.float32)
        signal_products = np.zeros_like(dictionary)
        drawn = batches(signals, self.n_batches, self.batch_size, self.max_shift, random, progress)
        for done, (_, batch) in enumerate(drawn, start=1):
            codes = lasso(batch, dictionary, penalty, tolerance=CODING_TOLERANCE).astype(np.float32)
            kept = (1 - 1 / done) ** FORGETTING
            code_products = kept * code_products + codes.T @ codes
            signal_products = kept * signal_products + codes.T @ batch

            energy = code_products.diagonal()
            dead = energy <= DEAD_SHARE * energy.mean()
            if dead.any():
                dictionary[dead] = draw_atoms(signals, int(dead.sum()), random)
                code_products[dead] = code_products[:, dead] = signal_products[dead] = 0
            _update_atoms(storage, code_products, signal_products)
        self.components_ = dictionary.copy()
        self._n_features_out = n_atoms
        return self

    def transform(self, X: ArrayLike) -> Doubles:
        """The lasso codes (rows, atoms) of signals X (rows, features)."""
        check_is_fitted(self)
        signals = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        return lasso(signals, self.components_, self.penalty)


@compiled_sums
def _update_atoms(dictionary: Floats, code_products: Floats, signal_products: Floats) -> None:
    """One sweep of block coordinate descent: each atom in turn moves to its best place."""
    atoms, features = signal_products.shape
    explained = padded(1, features, dictionary.dtype)
    everyone = np.arange(atoms)
    for atom in range(atoms):
        if code_products[atom, atom] == 0:
            continue
        combine(code_products[atom:], everyone, atoms, dictionary, features, explained)
        step, energy = 1 / code_products[atom, atom], 0.0
        for column in range(features):
            dictionary[atom, column] += step * (
                signal_products[atom, column] - explained[0, column]
            )
            energy += dictionary[atom, column] ** 2
        dictionary[atom] *= np.float32(1 / np.sqrt(max(energy, 1.0)))

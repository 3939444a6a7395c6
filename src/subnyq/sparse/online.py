"""Online dictionary learning (Mairal, Bach, Ponce and Sapiro, 2010)."""

# ruff: noqa: N803  (scikit-learn names the data X)

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from subnyq.arrays import Doubles, Floats
from subnyq.jit import compiled_sums
from subnyq.kernels.matrices import Reals, combine, padded
from subnyq.sparse.checks import as_count, as_matrix
from subnyq.sparse.duality import TOLERANCE
from subnyq.sparse.learning import Progress, batches, draw_atoms, shifter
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
        ridge: Adds ½·ridge·‖α‖², as in `lasso`.
        positive: Keep the codes at zero or above.
        n_batches: How many mini-batches `fit` learns from.
        batch_size: Signals in each.
        max_shift: Shift each signal drawn by up to this many samples, for data whose phase is
            arbitrary. It keeps the atoms from overfitting a small training set.
        random_state: One seed gives one dictionary.

    Attributes:
        components_: The dictionary, float32 of shape (atoms, features).
        n_steps_: The mini-batches learned from so far.
    """

    def __init__(
        self,
        n_atoms: int = 100,
        penalty: float = 0.1,
        *,
        ridge: float = 0,
        positive: bool = False,
        n_batches: int = 200,
        batch_size: int = 256,
        max_shift: int = 0,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_atoms = n_atoms
        self.penalty = penalty
        self.ridge = ridge
        self.positive = positive
        self.n_batches = n_batches
        self.batch_size = batch_size
        self.max_shift = max_shift
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None, *, progress: Progress | None = None) -> Self:
        """Learn from signals X (rows, features), calling `progress(done, total)` on the way."""
        signals = validate_data(self, X, dtype=np.float32, order="C")
        self._start(signals)
        sizes = self.n_batches, self.batch_size, self.max_shift
        self._learn(
            (batch for _, batch in batches(signals, *sizes, self._random, progress)), signals
        )
        return self

    def partial_fit(self, X: ArrayLike, y: None = None) -> Self:
        """Go on learning, from each row of X once, in mini-batches of about `batch_size`."""
        is_new = not hasattr(self, "components_")
        signals = validate_data(self, X, dtype=np.float32, order="C", reset=is_new)
        count = max(1, round(len(signals) / as_count(self.batch_size, "batch_size")))
        if is_new:
            self._start(signals)
        parts = np.array_split(self._random.permutation(len(signals)), count)
        self._learn(map(shifter(signals, self.max_shift, self._random), parts), signals)
        return self

    def transform(self, X: ArrayLike) -> Doubles:
        """The lasso codes (rows, atoms) of signals X (rows, features)."""
        return self._code(self._checked(X), self.components_)

    def inverse_transform(self, X: ArrayLike) -> Reals:
        """The signals (rows, features) that codes X (rows, atoms) stand for."""
        check_is_fitted(self)
        return as_matrix(X, "codes", columns=len(self.components_)) @ self.components_

    def score(self, X: ArrayLike, y: None = None) -> float:
        """Minus the mean objective of signals X, so that higher is better."""
        signals = self._checked(X)
        codes = self._code(signals, self.components_)
        errors = np.square(signals - codes @ self.components_).sum()
        penalties = self.penalty * np.abs(codes).sum() + self.ridge / 2 * np.square(codes).sum()
        return -float(errors / 2 + penalties) / len(signals)

    def _checked(self, X: ArrayLike) -> Reals:
        check_is_fitted(self)
        signals: Reals = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        return signals

    def _code(self, signals: Reals, dictionary: Reals, tolerance: float = TOLERANCE) -> Doubles:
        variant: dict[str, Any] = {"ridge": self.ridge, "positive": self.positive}
        return lasso(signals, dictionary, self.penalty, tolerance=tolerance, **variant)

    def _start(self, signals: Floats) -> None:
        n_atoms = as_count(self.n_atoms, "n_atoms")
        self._random = check_random_state(self.random_state)
        self.components_ = draw_atoms(signals, n_atoms, self._random)
        self._code_products = np.zeros((n_atoms, n_atoms), np.float32)
        self._signal_products = np.zeros_like(self.components_)
        self.n_steps_, self._n_features_out = 0, n_atoms

    def _learn(self, drawn: Iterable[Floats], signals: Floats) -> None:
        code_products, signal_products = self._code_products, self._signal_products
        storage = padded(len(self.components_), signals.shape[1], signals.dtype)
        dictionary = storage[:, : signals.shape[1]]
        dictionary[:] = self.components_
        for batch in drawn:
            codes = self._code(batch, dictionary, CODING_TOLERANCE).astype(np.float32)
            self.n_steps_ += 1
            kept = (1 - 1 / self.n_steps_) ** FORGETTING
            code_products = kept * code_products + codes.T @ codes
            signal_products = kept * signal_products + codes.T @ batch

            energy = code_products.diagonal()
            dead = energy <= DEAD_SHARE * energy.mean()
            if dead.any():
                dictionary[dead] = draw_atoms(signals, int(dead.sum()), self._random)
                code_products[dead] = code_products[:, dead] = signal_products[dead] = 0
            _update_atoms(storage, code_products, signal_products)
        self._code_products, self._signal_products = code_products, signal_products
        self.components_ = dictionary.copy()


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

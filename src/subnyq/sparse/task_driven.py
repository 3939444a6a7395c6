"""Mini-batch task-driven dictionary learning (Algorithm 1 of TS-CAR)."""

# ruff: noqa: N803  (scikit-learn names the data X)

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from subnyq.arrays import Floats
from subnyq.errors import SubnyqError
from subnyq.jit import compiled
from subnyq.kernels.matrices import Reals
from subnyq.sparse.checks import as_count, as_matrix, as_positive
from subnyq.sparse.learning import Adam, Progress, batches, draw_atoms, unit_rows
from subnyq.sparse.proximal import fista
from subnyq.sparse.routing import lasso

WEIGHT_RATE = 0.4  # for each weight; codes are small, so weights must grow large
BIAS_RATE = 0.1


class TaskDrivenDictionaryLearning(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Learn a dictionary together with a linear classifier of its sparse codes.

    Departures from the paper: the loss is cross-entropy, so that scores are probabilities; the
    steps are Adam's; and the codes are by default those of a fixed number of FISTA steps.

    Args:
        n_atoms: The size of the dictionary.
        penalty: The weight of the L1 norm. The default suits signals of norm 1.
        sensing_matrix: Φ, of shape (measurements, samples). If given, `fit` and `predict` still
            take whole signals X, but classify the codes of X Φᵀ on the dictionary D Φᵀ.
        steps: FISTA steps that give a code, or None for the lasso's solution.
        n_batches: How many mini-batches to learn from.
        batch_size: Signals in each.
        max_shift: Shift each signal drawn by up to this many samples, for data whose phase is
            arbitrary. Without it the atoms can learn a small training set by heart.
        learning_rate: About how far an atom moves in one of the first steps.
        weight_decay: The paper's regularisation of the classifier's weights.
        ridge: Added to the active atoms' Gram matrix before it is inverted.
        random_state: One seed gives one model.

    Attributes:
        components_: The dictionary of unit atoms, float32 of shape (atoms, samples).
        coef_: Shape (classes, atoms), also for two classes.
        intercept_: Shape (classes,). Probabilities are softmax(codes @ coef_.T + intercept_).
        classes_: The labels, sorted.
    """

    def __init__(
        self,
        n_atoms: int = 100,
        penalty: float = 0.1,
        *,
        sensing_matrix: ArrayLike | None = None,
        steps: int | None = 25,
        n_batches: int = 1500,
        batch_size: int = 256,
        max_shift: int = 0,
        learning_rate: float = 0.05,
        weight_decay: float = 1e-5,
        ridge: float = 0.1,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_atoms = n_atoms
        self.penalty = penalty
        self.sensing_matrix = sensing_matrix
        self.steps = steps
        self.n_batches = n_batches
        self.batch_size = batch_size
        self.max_shift = max_shift
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.ridge = ridge
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, *, progress: Progress | None = None) -> Self:
        """Learn from signals X (rows, samples) and labels y, calling `progress(done, total)`."""
        signals, y = validate_data(self, X, y, dtype=np.float32, order="C")
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise SubnyqError(f"y holds one class only ({classes[0]}); give examples of another")
        n_atoms = as_count(self.n_atoms, "n_atoms")
        learning_rate = as_positive(self.learning_rate, "learning_rate")
        ridge = as_positive(self.ridge, "ridge")
        weight_decay = self.weight_decay and as_positive(self.weight_decay, "weight_decay")
        random = check_random_state(self.random_state)
        sensing = self._sensing()

        targets = np.eye(len(classes), dtype=np.float32)[labels]
        dictionary = draw_atoms(signals, n_atoms, random)
        weights = np.zeros((len(classes), n_atoms), np.float32)
        bias = np.zeros(len(classes), np.float32)
        atom_steps = Adam(dictionary, learning_rate, self.n_batches)
        weight_steps = Adam(weights, WEIGHT_RATE * n_atoms**0.5, self.n_batches)
        bias_steps = Adam(bias, BIAS_RATE, self.n_batches)
        drawn = batches(signals, self.n_batches, self.batch_size, self.max_shift, random, progress)
        for rows, batch in drawn:
            measurements, sensed = _sense(batch, sensing), _sense(dictionary, sensing)
            codes = self._code(measurements, sensed)
            errors = (softmax(codes @ weights.T + bias, axis=1) - targets[rows]) / len(rows)
            gradient = dictionary_gradient(measurements, sensed, codes, errors @ weights, ridge)
            atom_steps.descend(gradient if sensing is None else gradient @ sensing)
            weight_steps.descend(errors.T @ codes + weight_decay * weights)
            bias_steps.descend(errors.sum(axis=0))
            dictionary[:] = unit_rows(dictionary)
        self.classes_, self.components_ = classes, dictionary
        self.coef_, self.intercept_ = weights, bias
        return self

    def predict_proba(self, X: ArrayLike) -> Reals:
        """Probabilities (rows, classes) for signals X (rows, samples), sensed as in `fit`."""
        check_is_fitted(self)
        signals = validate_data(self, X, dtype=np.float64, reset=False)
        sensing = self._sensing()
        codes = self._code(_sense(signals, sensing), _sense(self.components_, sensing))
        scores = codes.astype(np.float64) @ self.coef_.T + self.intercept_
        probabilities: Reals = softmax(scores, axis=1)
        return probabilities

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The likeliest class of each signal in X (rows, samples)."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        labels: NDArray[Any] = self.classes_[likeliest]
        return labels

    def _sensing(self) -> Floats | None:
        if self.sensing_matrix is None:
            return None
        matrix = as_matrix(self.sensing_matrix, "sensing_matrix", columns=self.n_features_in_)
        return matrix.astype(np.float32)

    def _code(self, signals: Reals, dictionary: Reals) -> Reals:
        if self.steps is None:
            return lasso(signals, dictionary, self.penalty)
        return fista(signals, dictionary, self.penalty, steps=self.steps)


def dictionary_gradient(
    signals: Reals, dictionary: Reals, codes: Reals, code_gradients: Reals, ridge: float
) -> Reals:
    """Carry a loss's gradient from lasso codes back to the dictionary (Algorithm 1, lines 4-7).

    Shapes: signals (rows, features); dictionary and the result (atoms, features); codes and
    code_gradients (rows, atoms).
    """
    adjoints = _solve_on_supports(dictionary @ dictionary.T, codes, code_gradients, ridge)
    coupling = adjoints.T @ codes
    gradient: Reals = adjoints.T @ signals - (coupling + coupling.T) @ dictionary
    return gradient


@compiled
def _solve_on_supports(gram: Reals, codes: Reals, right_sides: Reals, ridge: float) -> Reals:
    """For each row, solve (gram + ridge·I) β = right side on the atoms that its code uses."""
    solutions = np.zeros_like(right_sides)
    system = np.empty((len(gram), len(gram) + 1))
    for row in range(len(codes)):
        support = np.flatnonzero(codes[row])
        size = len(support)
        for i in range(size):
            for j in range(i, size):
                system[i, j] = gram[support[i], support[j]]
            system[i, i] += ridge
            system[i, size] = right_sides[row, support[i]]
        # Gaussian elimination on the upper triangle; positive definite, so without pivoting.
        for pivot in range(size):
            for i in range(pivot + 1, size):
                factor = system[pivot, i] / system[pivot, pivot]
                for j in range(i, size + 1):
                    system[i, j] -= factor * system[pivot, j]
        for i in range(size - 1, -1, -1):
            solutions[row, support[i]] = value = system[i, size] / system[i, i]
            for j in range(i):
                system[j, size] -= value * system[j, i]
    return solutions


def _sense(rows: Reals, sensing: Floats | None) -> Reals:
    return rows if sensing is None else rows @ sensing.T

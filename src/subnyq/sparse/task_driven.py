"""Mini-batch task-driven dictionary learning (Algorithm 1 of TS-CAR)."""

# ruff: noqa: N803  (scikit-learn names the data X)

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from subnyq.arrays import Floats
from subnyq.errors import SubnyqError
from subnyq.sparse.atoms import draw_atoms, unit_rows
from subnyq.sparse.checks import as_count, as_matrix, as_positive
from subnyq.sparse.kernels import Reals, compiled
from subnyq.sparse.proximal import fista
from subnyq.sparse.routing import lasso

CLASSIFIER_RATE = 0.05


class TaskDrivenDictionaryLearning(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Learn a dictionary together with a linear classifier of its sparse codes."""

    def __init__(
        self,
        n_atoms: int = 100,
        penalty: float = 0.1,
        *,
        sensing_matrix: ArrayLike | None = None,
        steps: int | None = 25,
        n_batches: int = 1000,
        batch_size: int = 256,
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
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.ridge = ridge
        self.random_state = random_state

    def fit(
        self, X: ArrayLike, y: ArrayLike, *, progress: Callable[[int, int], None] | None = None
    ) -> Self:
        """Learn from signals X (rows, samples) and labels y, calling `progress(done, total)`."""
        signals, y = validate_data(self, X, y, dtype=np.float32, order="C")
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise SubnyqError(f"y holds one class only ({classes[0]}); give examples of another")
        n_atoms = as_count(self.n_atoms, "n_atoms")
        n_batches = as_count(self.n_batches, "n_batches")
        batch_size = min(as_count(self.batch_size, "batch_size"), len(signals))
        learning_rate = as_positive(self.learning_rate, "learning_rate")
        ridge = as_positive(self.ridge, "ridge")
        random = check_random_state(self.random_state)
        sensing = self._sensing()

        measurements = _sense(signals, sensing)
        targets = np.eye(len(classes), dtype=np.float32)[labels]
        dictionary = draw_atoms(signals, n_atoms, random)
        weights = np.zeros((len(classes), n_atoms), np.float32)
        bias = np.zeros(len(classes), np.float32)
        atom_steps, weight_steps, bias_steps = _Adam(), _Adam(), _Adam()
        for done in range(n_batches):
            rows = random.randint(len(signals), size=batch_size)
            batch, sensed = measurements[rows], _sense(dictionary, sensing)
            codes = self._code(batch, sensed)
            errors = (softmax(codes @ weights.T + bias, axis=1) - targets[rows]) / batch_size
            gradient = dictionary_gradient(batch, sensed, codes, errors @ weights, ridge)
            if sensing is not None:
                gradient = gradient @ sensing

            decay = 1 - done / n_batches
            dictionary = unit_rows(dictionary - decay * learning_rate * atom_steps(gradient))
            weight_gradient = errors.T @ codes + self.weight_decay * weights
            weights -= decay * CLASSIFIER_RATE * weight_steps(weight_gradient) * n_atoms**0.5
            bias -= decay * CLASSIFIER_RATE * bias_steps(errors.sum(axis=0))
            if progress:
                progress(done + 1, n_batches)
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


class _Adam:
    """Turns gradients into steps of norm about 1 a row. One scale a row keeps atoms smooth."""

    def __init__(self) -> None:
        self.mean: Any = 0.0
        self.power: Any = 0.0
        self.count = 0

    def __call__(self, gradient: Reals) -> Any:
        self.count += 1
        self.mean = 0.9 * self.mean + 0.1 * gradient
        self.power = 0.99 * self.power + 0.01 * np.vecdot(gradient, gradient)[..., None]
        scale = np.sqrt(self.power / (1 - 0.99**self.count)) * (1 - 0.9**self.count)
        return self.mean / (scale + 1e-12)

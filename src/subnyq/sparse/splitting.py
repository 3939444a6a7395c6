"""The matrices that ADMM steps by, for one problem."""

from typing import NamedTuple

import numpy as np

from subnyq.arrays import Doubles, Floats
from subnyq.kernels.matrices import pack
from subnyq.sparse.problem import Problem

FEW_ATOMS = 64  # whose eigenvalues cost little beside the rest of the set-up
LEAST_EIGENVALUE = 0.003  # that is safe to divide by in float32


class Splitting(NamedTuple):
    """For a dictionary D, scaled by `gain` so that its longest atom has norm 1, and G = D Dᵀ.

    The (atoms, atoms) products `gram` and `hat` are D @ analysis and D @ projection. For a very
    overcomplete dictionary it is cheaper to leave them as those factors, with D as `synthesis`.
    """

    analysis: Floats  # Dᵀ
    projection: Floats  # Dᵀ (G + weight·I)⁻¹; without its Dᵀ if `is_chained`
    gram: Floats
    hat: Floats
    synthesis: Floats
    inverse: Floats  # G⁻¹, or empty unless that is safe in float32
    gain: float
    penalty: float
    weight: float
    relaxation: float
    lipschitz: float  # no eigenvalue of G is above it
    is_chained: bool
    positive: bool


def rank(problem: Problem) -> int:
    """The size of the matrix that is inverted."""
    return len(problem.ridges) or min(problem.dictionary.shape)


def step_cost(problem: Problem) -> int:
    """The multiply-adds of one step on one row."""
    atoms = len(problem.dictionary)
    return atoms * min(atoms, 2 * rank(problem))


class Splitter:
    """Holds what all settings share. Use it within `serial_blas`."""

    def __init__(self, problem: Problem) -> None:
        self._problem, atoms = problem, problem.dictionary.astype(np.float64)
        energies, (count, features) = np.vecdot(atoms, atoms), atoms.shape
        self._gain = gain = float(1 / np.sqrt(energies.max()))  # keeps to float32's range
        self._atoms = atoms = atoms * gain
        # A weight far above the Gram matrix's eigenvalues would barely let the fit move.
        self._heaviest = 1.1 * energies.mean() * gain * gain * max(1, count / features) ** 0.5
        self._is_wide, self._is_factored = rank(problem) < count, step_cost(problem) < count**2
        self._square: Doubles = atoms.T @ atoms if self._is_wide else atoms @ atoms.T
        least, self._analysis = 0.0, pack(atoms.T)
        if len(problem.ridges):
            ridges = problem.ridges * gain * gain
            self._square += np.diag(ridges)
            least = float(ridges.min())
        self._lipschitz = float(np.linalg.norm(self._square))
        if count <= FEW_ATOMS and not self._is_wide and np.isfinite(self._lipschitz):
            least, self._lipschitz = np.linalg.eigvalsh(self._square)[[0, -1]].tolist()
        if self._is_factored:
            self._gram, self._synthesis = self._analysis, pack(atoms)
        else:
            self._gram = pack(atoms @ atoms.T if self._is_wide else self._square)
            self._synthesis = self._gram[:0]
        is_safe = least > LEAST_EIGENVALUE
        self._inverse = pack(np.linalg.inv(self._square)) if is_safe else self._gram[:0]

    def weight_for(self, threshold: float) -> float:
        """Return the weight at which a step shrinks codes by about `threshold`."""
        wanted = self._problem.penalty * self._gain / threshold * self._gain
        return float(min(max(wanted, 1e-4), self._heaviest))

    def split(self, weight: float, relaxation: float) -> Splitting:
        atoms, identity = self._atoms, np.eye(len(self._square))
        inverse = np.linalg.inv(self._square + weight * identity)
        is_chained = len(self._inverse) > 0 and len(atoms) < atoms.shape[1]
        if self._is_wide:
            matrix = inverse @ atoms.T
            projection = pack(matrix)
            hat = projection if self._is_factored else pack(atoms @ matrix)
        else:
            projection = pack(inverse if is_chained else atoms.T @ inverse)
            hat = pack(identity - weight * inverse)
        return Splitting(
            self._analysis,
            projection,
            self._gram,
            hat,
            self._synthesis,
            self._inverse,
            self._gain,
            self._problem.penalty * self._gain,
            weight,
            relaxation,
            self._lipschitz,
            is_chained,
            self._problem.positive,
        )

"""The greedy solvers. Each codes rows on a dictionary's rows with `sparsity` atoms."""

import numpy as np
import spams

MOST_ROUNDS = 10
RIDGE = 1e-6


def orthogonal_matching_pursuit(rows, dictionary, sparsity):
    norms = np.linalg.norm(dictionary, axis=1)
    problem = (np.asfortranarray(each.T, float) for each in (rows, dictionary / norms[:, None]))
    return spams.omp(*problem, L=sparsity, numThreads=1).T.toarray() / norms


def subspace_pursuit(rows, dictionary, sparsity):
    """Dai and Milenkovic's, on all rows at once. A row keeps the last code that improved it."""
    norms = np.linalg.norm(dictionary, axis=1)
    atoms = (dictionary / norms[:, None]).astype(float)
    gram, correlations = atoms @ atoms.T + RIDGE * np.eye(len(atoms)), rows @ atoms.T

    def largest(values, count):
        return np.argpartition(-abs(values), count - 1, axis=1)[:, :count]

    def least_squares(active, support):
        systems = gram[support[:, :, None], support[:, None]]
        sides = np.take_along_axis(correlations[active], support, axis=1)
        solved = np.zeros((len(active), len(atoms)))
        np.put_along_axis(solved, support, np.linalg.solve(systems, sides[..., None])[..., 0], 1)
        return solved

    codes, errors = np.zeros_like(correlations), np.full(len(rows), np.inf)
    active = np.arange(len(rows))
    for done in range(MOST_ROUNDS):
        merits = np.where(codes[active], np.inf, correlations[active] - codes[active] @ gram)
        widened = least_squares(active, largest(merits, 2 * sparsity if done else sparsity))
        pruned = least_squares(active, largest(widened, sparsity))
        error = np.linalg.norm(rows[active] - pruned @ atoms, axis=1)
        better = error < errors[active]
        active = active[better]
        codes[active], errors[active] = pruned[better], error[better]
    return codes / norms

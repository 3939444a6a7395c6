"""Tuning a dictionary, and any sparse transform, for a fixed number of FISTA steps.

Both are learned for exact codes of whole signals, but a decoder takes a few steps on measurements.
Back-propagating the reconstruction error through those very steps closes the difference.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from subnyq.arrays import Floats
from subnyq.errors import SubnyqError
from subnyq.kernels.matrices import Reals
from subnyq.sparse.checks import as_count, as_dictionary, as_matrix, as_positive
from subnyq.sparse.learning import Adam, Progress, batches, row_norms
from subnyq.sparse.proximal import momenta

DICTIONARY_RATE = 0.02
TRANSFORM_RATE = 0.1
TINY = 1e-12


def tune_dictionary(
    signals: ArrayLike,
    dictionary: ArrayLike,
    penalty: float,
    *,
    sensing_matrix: ArrayLike,
    view: ArrayLike | None = None,
    steps: int = 25,
    n_batches: int = 500,
    batch_size: int = 128,
    max_shift: int = 0,
    random_state: int | None = None,
    progress: Progress | None = None,
) -> Floats:
    """Lower the mean relative error of signals decoded by `steps` FISTA steps from zero.

    With a `view` V (samples, columns), only the error in xV counts. The other arguments are as in
    `tune_decoder`.
    """
    rows, atoms, sensing = _checked(signals, dictionary, sensing_matrix)
    penalty, steps = as_positive(penalty, "penalty"), as_count(steps, "steps")
    seen = None if view is None else as_matrix(view, "view").astype(np.float32)
    if seen is not None and len(seen) != atoms.shape[1]:
        raise SubnyqError(f"view must have {atoms.shape[1]} rows, not {len(seen)}")

    random = np.random.RandomState(random_state)
    atom_steps = Adam(atoms, DICTIONARY_RATE, n_batches)
    for _, batch in batches(rows, n_batches, batch_size, max_shift, random, progress):
        start = np.zeros((len(batch), len(atoms)), np.float32)
        atom_steps.descend(error_gradients(batch, atoms, start, sensing, penalty, steps, seen)[0])
        atoms /= np.maximum(row_norms(atoms), 1)
    return atoms


def tune_decoder(
    signals: ArrayLike,
    dictionary: ArrayLike,
    transform: ArrayLike,
    penalty: float,
    *,
    sensing_matrix: ArrayLike,
    source_coder: Callable[[Floats], Reals],
    steps: int = 25,
    n_batches: int = 500,
    batch_size: int = 128,
    max_shift: int = 0,
    random_state: int | None = None,
    progress: Progress | None = None,
) -> tuple[Floats, Floats]:
    """Lower the mean relative error of signals decoded by `steps` warm FISTA steps.

    Args:
        signals: Training rows (rows, samples), scaled as the decoder will see them.
        dictionary: The one to start from, (atoms, samples).
        transform: The one to start from, (source atoms, atoms).
        penalty: The decoder's penalty.
        sensing_matrix: Shape (measurements, samples).
        source_coder: Turns measurements (rows, measurements) into the codes (rows, source atoms)
            that the transform is applied to.
        max_shift: Shift each row drawn by up to this many samples.
        progress: Called with the batches done and their total.

    Returns:
        The tuned dictionary, with atoms of norm at most 1, and the tuned transform.
    """
    rows, atoms, sensing = _checked(signals, dictionary, sensing_matrix)
    mapping = as_matrix(transform, "transform", columns=len(atoms)).astype(np.float32)
    penalty, steps = as_positive(penalty, "penalty"), as_count(steps, "steps")

    random = np.random.RandomState(random_state)
    atom_steps = Adam(atoms, DICTIONARY_RATE, n_batches)
    mapping_steps = Adam(mapping, TRANSFORM_RATE, n_batches)
    for _, batch in batches(rows, n_batches, batch_size, max_shift, random, progress):
        source = as_matrix(source_coder(batch @ sensing.T), "source codes", columns=len(mapping))
        atom_gradient, start_gradient = error_gradients(
            batch, atoms, source @ mapping, sensing, penalty, steps
        )
        atom_steps.descend(atom_gradient)
        mapping_steps.descend(source.T @ start_gradient)
        atoms /= np.maximum(row_norms(atoms), 1)
    return atoms, mapping


def _checked(
    signals: ArrayLike, dictionary: ArrayLike, sensing_matrix: ArrayLike
) -> tuple[Floats, Floats, Floats]:
    atoms = as_dictionary(dictionary).astype(np.float32)
    rows = as_matrix(signals, "signals", columns=atoms.shape[1]).astype(np.float32)
    sensing = as_matrix(sensing_matrix, "sensing_matrix", columns=atoms.shape[1]).astype(np.float32)
    if len(rows) == 0:
        raise SubnyqError("signals must have at least one row")
    return rows, atoms, sensing


def error_gradients(
    signals: Reals,
    dictionary: Reals,
    start: Reals,
    sensing: Reals,
    penalty: float,
    steps: int,
    view: Reals | None = None,
) -> tuple[Reals, Reals]:
    """Gradients of the summed ‖x − αD‖ / ‖x‖ in the dictionary and in the starting codes."""
    measurements, sensed = signals @ sensing.T, dictionary @ sensing.T
    gram = sensed @ sensed.T
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    step, top = 1 / max(float(eigenvalues[-1]), TINY), eigenvectors[:, -1]
    transition = np.eye(len(gram), dtype=gram.dtype) - step * gram
    offset = step * measurements @ sensed.T

    # FISTA as in `proximal`, but keeping each step's point and codes for the way back.
    trail = []
    codes = point = start
    for momentum in momenta(steps).tolist():
        moved = point @ transition + offset
        previous, codes = codes, moved - moved.clip(-step * penalty, step * penalty)
        trail.append((point, codes, momentum))
        point = codes + momentum * (codes - previous)

    # Below, by_x is the gradient in x.
    errors = codes @ dictionary - signals
    if view is not None:
        errors, signals = errors @ view, signals @ view
    norms = row_norms(errors) * row_norms(signals)
    by_output = errors / np.where(norms > TINY, norms, np.inf)
    if view is not None:
        by_output = by_output @ view.T
    by_dictionary = codes.T @ by_output
    by_codes, by_point = by_output @ dictionary.T, np.zeros_like(codes)
    by_transition, by_offset, by_log_step = np.zeros_like(gram), np.zeros_like(codes), 0.0
    for point, codes, momentum in reversed(trail):
        by_moved = (by_codes + (1 + momentum) * by_point) * (codes != 0)
        by_codes, by_point = -momentum * by_point, by_moved @ transition
        by_transition += point.T @ by_moved
        by_offset += by_moved
        by_log_step += float(np.vdot(by_moved, codes - point))
    # The step is 1/L, so this last term teaches the atoms to keep L small.
    by_gram = -step * (by_transition + by_log_step * np.outer(top, top))
    by_sensed = (by_gram + by_gram.T) @ sensed + step * by_offset.T @ measurements
    return by_dictionary + by_sensed @ sensing, by_codes + by_point

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import lars_path

from subnyq.errors import SubnyqError
from subnyq.sparse import active_set, admm, fista, lasso, least_distance
from subnyq.sparse.correlation import PRECISIONS, unprepared
from subnyq.sparse.problem import Problem
from subnyq.sparse.splitting import Splitter


def problem(rows, atoms, features, seed=0):
    random = np.random.default_rng(seed)
    signals, dictionary = (random.standard_normal((count, features)) for count in (rows, atoms))
    return signals / features**0.5, dictionary / features**0.5


def objectives(signals, dictionary, codes, penalty):
    misfits = ((signals - codes @ dictionary) ** 2).sum(axis=1)
    return 0.5 * misfits + penalty * np.abs(codes).sum(axis=1)


def lars(signals, dictionary, penalty):
    limits = {"alpha_min": penalty / signals.shape[1], "max_iter": 5000, "return_path": False}
    return np.array([lars_path(dictionary.T, row, method="lasso", **limits)[2] for row in signals])


def orthogonal(signals, dictionary, penalty):
    return np.array([least_distance.solve(row, Problem(dictionary, penalty)) for row in signals])


def assert_near_optimum(signals, dictionary, penalty, codes, reference):
    reached, optima = (objectives(signals, dictionary, c, penalty) for c in (codes, reference))
    assert reached.sum() <= 1.001 * optima.sum()
    assert (reached <= 1.01 * optima).all()


@pytest.mark.parametrize("solver", [lasso, fista, orthogonal])
@pytest.mark.parametrize(("atoms", "penalty"), [(20, 0.1), (20, 0.002), (90, 0.2), (90, 0.02)])
def test_solvers_match_an_independent_one(solver, atoms, penalty):
    signals, dictionary = problem(21, atoms, 37)
    codes = solver(signals, dictionary, penalty)
    assert_near_optimum(signals, dictionary, penalty, codes, lars(signals, dictionary, penalty))


def test_a_tight_tolerance_meets_the_optimality_conditions():
    signals, dictionary = problem(600, 70, 40)
    codes = lasso(signals, dictionary, 0.02, tolerance=1e-10)
    correlations = (signals - codes @ dictionary) @ dictionary.T
    assert np.abs(correlations).max() <= 0.02 * (1 + 1e-6)
    np.testing.assert_allclose(correlations[codes != 0], 0.02 * np.sign(codes[codes != 0]), 1e-6)


@pytest.mark.parametrize(("atoms", "features"), [(30, 50), (60, 40), (110, 40)])
def test_admm_alone_certifies_dense_codes(atoms, features):
    signals, dictionary = problem(19, atoms, features)
    dictionary *= 7
    codes, solved = np.empty((19, atoms)), np.zeros(19, bool)
    splitting = Splitter(Problem(dictionary, 0.1)).split(0.1, 1.8)
    admm.solve(signals, splitting, 1e-3, (2, 2000, 2), codes, solved)
    assert solved.all()
    assert_near_optimum(signals, dictionary, 0.1, codes, lars(signals, dictionary, 0.1))


@pytest.mark.parametrize("penalty", [0.1, 1e-6])
def test_the_active_set_alone_copes_with_copies_and_a_full_span(penalty):
    signals, dictionary = problem(20, 40, 12)
    repeated = np.vstack([dictionary, -dictionary, np.zeros((1, 12))])
    codes, solved = np.empty((20, 81)), np.zeros(20, bool)
    active_set.solve(
        signals,
        Problem(repeated, penalty),
        unprepared(np.dtype(float)),
        PRECISIONS[8],
        1e-3,
        codes,
        solved,
    )
    assert solved.all()
    assert_near_optimum(signals, repeated, penalty, codes, orthogonal(signals, repeated, penalty))


def test_a_problem_that_one_step_solves_is_solved():
    signals = problem(30_000, 1, 32)[0]
    codes = lasso(signals, np.eye(32), 0.05, tolerance=0.5)
    exact = signals - signals.clip(-0.05, 0.05)
    reached, optima = (objectives(signals, np.eye(32), each, 0.05) for each in (codes, exact))
    assert reached.sum() <= 1.5 * optima.sum()


def test_a_dictionary_larger_than_the_gram_cache_is_solved():
    signals, dictionary = problem(5000, 6000, 6)
    dictionary /= np.linalg.norm(dictionary, axis=1, keepdims=True)
    codes, last = lasso(signals, dictionary, 0.05)[-3:], signals[-3:]
    assert_near_optimum(last, dictionary, 0.05, codes, lars(last, dictionary, 0.05))


SPOILERS = {
    "plain": lambda atoms, random: atoms,
    "uneven norms": lambda atoms, random: atoms * 10 ** random.uniform(-4, 4, (len(atoms), 1)),
    "copies": lambda atoms, random: atoms[random.integers(len(atoms), size=len(atoms))],
    "near copies": lambda atoms, random: atoms[np.arange(len(atoms)) // 2] + 1e-7 * atoms,
    "zero atoms": lambda atoms, random: atoms * random.integers(2, size=(len(atoms), 1)),
    "smooth": lambda atoms, random: atoms.cumsum(axis=1).cumsum(axis=1),
    "offset": lambda atoms, random: atoms + 30,
    "ties": lambda atoms, random: np.sign(atoms),
}


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    shape=st.tuples(st.sampled_from([1, 5, 900]), st.integers(1, 60), st.integers(1, 40)),
    spoiler=st.sampled_from(sorted(SPOILERS)),
    relative_penalty=st.sampled_from([1e-12, 1e-8, 1e-4, 1e-3, 1e-2, 0.3, 1e6]),
    dtype=st.sampled_from([np.float32, np.float64]),
    seed=st.integers(0, 1000),
)
def test_awkward_problems_end_near_the_optimum(shape, spoiler, relative_penalty, dtype, seed):
    signals, dictionary = problem(*shape, seed)
    signals[1::4] = 0
    signals = signals.astype(dtype)
    dictionary = SPOILERS[spoiler](dictionary, np.random.default_rng(seed)).astype(dtype)
    penalty = relative_penalty * (float(np.abs(signals @ dictionary.T).max()) or 1)
    codes, first = lasso(signals, dictionary, penalty)[:8], signals[:8]
    assert_near_optimum(first, dictionary, penalty, codes, orthogonal(first, dictionary, penalty))


@pytest.mark.parametrize(
    ("signal_scale", "atom_scale"), [(1e-25, 1), (1e25, 1e-25), (1e-200, 1e50), (1e170, 1e-100)]
)
def test_the_units_of_signals_and_atoms_do_not_matter(signal_scale, atom_scale):
    signals, dictionary = problem(1000, 24, 30)
    penalty = 0.01 * signal_scale * atom_scale
    codes = lasso(signals * signal_scale, dictionary * atom_scale, penalty)
    codes *= atom_scale / signal_scale
    assert_near_optimum(signals, dictionary, 0.01, codes, lasso(signals, dictionary, 0.01))


@pytest.mark.parametrize("penalty", [0.01, 0.3])
def test_the_number_of_threads_does_not_change_the_codes(monkeypatch, penalty):
    signals, dictionary = problem(1001, 60, 40)
    monkeypatch.setattr("subnyq.threads.THREAD_WORK", 1)
    results = []
    for threads in (1, 3):
        monkeypatch.setattr("subnyq.threads.most_threads", lambda threads=threads: threads)
        results.append([solve(signals, dictionary, penalty) for solve in (lasso, fista)])
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("solver", [lasso, fista])
def test_lists_empty_batches_and_zero_dictionaries_are_accepted(solver):
    np.testing.assert_allclose(solver([[3, 0]], [[1, 0], [0, 1]], 1), [[2, 0]], atol=1e-6)
    assert solver(np.empty((0, 2)), np.eye(2), 1).shape == (0, 2)
    assert not solver(np.ones((5, 2)), np.zeros((3, 2)), 1).any()


@pytest.mark.parametrize("solver", [lasso, fista])
@pytest.mark.parametrize(
    ("signals", "dictionary", "penalty", "message"),
    [
        ([1.0, 2.0], np.eye(2), 0.1, r"row\[None\]"),
        ([[1.0, 2.0], [1.0]], np.eye(2), 0.1, "rows of one length"),
        ([[1.0, 2.0, 3.0]], np.eye(2), 0.1, "must have 2 columns, not 3"),
        ([[1.0, 2.0], [np.nan, 0]], np.eye(2), 0.1, "row 1 of signals holds NaN"),
        ([[1.0, 2.0]], [[np.inf, 0]], 0.1, "row 0 of dictionary"),
        ([[1j, 2.0]], np.eye(2), 0.1, "real numbers"),
        ([[1.0, 2.0]], np.empty((0, 2)), 0.1, "at least one atom"),
        ([[1.0, 2.0]], np.eye(2), 0, "penalty must be a finite number above 0"),
        ([[1.0, 2.0]], np.eye(2), np.nan, "penalty must be"),
        ([[1e300, 0]], 1e-20 * np.eye(2), 0.1, "overflow"),
    ],
)
def test_bad_input_gets_a_clear_error(solver, signals, dictionary, penalty, message):
    with pytest.raises(SubnyqError, match=message):
        solver(signals, dictionary, penalty)


@pytest.mark.parametrize("penalty", [0.01, 0.3])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_bad_value_is_found_on_every_route(penalty, value):
    signals, dictionary = problem(1000, 24, 30)
    signals[777, 5], dictionary[:, 5] = value, 0
    with pytest.raises(SubnyqError, match="row 777 of signals"):
        lasso(signals, dictionary, penalty)


def test_solving_does_not_import_scikit_learn():
    script = (
        "import sys, subnyq.sparse as sparse; sparse.lasso([[1.0]], [[1.0]], 0.1);"
        "sparse.fista([[1.0]], [[1.0]], 0.1, steps=2); sys.exit('sklearn' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)

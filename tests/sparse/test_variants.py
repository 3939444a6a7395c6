"""Non-negative, elastic-net and weighted codes, against scikit-learn and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn.linear_model import ElasticNet

from subnyq.errors import SubnyqError
from subnyq.sparse import active_set, admm, descent, lasso, least_distance
from subnyq.sparse.correlation import PRECISIONS, prepare, unprepared
from subnyq.sparse.problem import Problem
from subnyq.sparse.splitting import Splitter


def draw(rows, atoms, features, seed=0):
    random = np.random.default_rng(seed)
    return (random.normal(0, features**-0.5, (count, features)) for count in (rows, atoms))


def objectives(signals, dictionary, codes, penalty, ridge, weights=1):
    misfits = np.square(signals - codes @ dictionary).sum(axis=1)
    return (misfits + ridge * np.square(codes).sum(axis=1)) / 2 + penalty * (
        weights * np.abs(codes)
    ).sum(axis=1)


def by_route(route, signals, problem):
    codes, solved = np.empty((len(signals), len(problem.dictionary))), np.zeros(len(signals), bool)
    if route == "least distance":
        return np.array([least_distance.solve(row, problem) for row in signals])
    if route == "ADMM":
        admm.solve(signals, Splitter(problem).split(0.15, 1.8), 1e-3, (2, 5000, 2), codes, solved)
    elif route == "descent":
        prepared = prepare(problem.dictionary, 99, 99, np.dtype(np.float32))
        prepared.gram[np.diag_indices(len(problem.ridges))] += problem.ridges
        descent.solve(signals, problem, prepared, 1e-3, 1e9, False, codes, solved)
    else:
        active_set.solve(
            signals, problem, unprepared(np.dtype(float)), PRECISIONS[8], 1e-3, codes, solved
        )
    assert solved.all()
    return codes


@pytest.mark.parametrize("route", ["ADMM", "descent", "active set", "least distance"])
@pytest.mark.parametrize(("ridge", "positive"), [(0, False), (0, True), (0.3, False), (0.05, True)])
@pytest.mark.parametrize("atoms", [20, 70])
def test_each_route_matches_coordinate_descent(route, ridge, positive, atoms):
    signals, dictionary = draw(11, atoms, 30)
    peer = ElasticNet(
        (0.02 + ridge) / 30,
        l1_ratio=0.02 / (0.02 + ridge),
        positive=positive,
        fit_intercept=False,
        tol=1e-10,
        max_iter=100_000,
    ).fit(dictionary.T, signals.T)
    problem = Problem(dictionary, 0.02, np.full(atoms * (ridge > 0), float(ridge)), positive)
    codes = by_route(route, signals, problem)
    reached, best = (objectives(signals, dictionary, c, 0.02, ridge) for c in (codes, peer.coef_))
    assert reached.sum() == pytest.approx(best.sum(), rel=1e-3)
    assert (codes.min() >= 0) == positive


def quasi_newton(signal, dictionary, penalty, ridge, positive, weights):
    """With each coefficient split into its two signs, the problem is smooth within bounds."""
    signs = np.vstack([np.eye(len(dictionary)), -np.eye(len(dictionary))][: 2 - positive])
    prices = penalty * np.abs(signs) @ weights

    def objective(parts):
        code = parts @ signs
        residual = code @ dictionary - signal
        value = (residual @ residual + ridge * code @ code) / 2 + prices @ parts
        return value, signs @ (dictionary @ residual + ridge * code) + prices

    limits = {"bounds": [(0, None)] * len(signs), "options": {"ftol": 1e-14, "gtol": 1e-10}}
    return minimize(objective, np.zeros(len(signs)), jac=True, **limits).x @ signs


@given(
    shape=st.tuples(st.sampled_from([2, 700]), st.integers(1, 40), st.integers(1, 30)),
    ridge=st.sampled_from([0, 1e-9, 0.1, 50]),
    positive=st.booleans(),
    free=st.sampled_from([0, 1, 3]),
    seed=st.integers(0, 100),
)
def test_any_mix_of_options_ends_near_the_optimum(shape, ridge, positive, free, seed):
    signals, dictionary = draw(*shape, seed)
    weights = 10 ** np.random.default_rng(seed).uniform(-1, 1, len(dictionary))
    weights[: free * (not positive)] = 0
    codes = lasso(signals, dictionary, 0.02, ridge=ridge, positive=positive, weights=weights)[-2:]
    best = [quasi_newton(row, dictionary, 0.02, ridge, positive, weights) for row in signals[-2:]]
    reached, optima = (
        objectives(signals[-2:], dictionary, np.array(each), 0.02, ridge, weights)
        for each in (codes, best)
    )
    assert (reached <= 1.01 * optima + 1e-12).all()
    assert not positive or codes.min() >= 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ridge": -1}, "ridge must be a finite number of 0 or more"),
        ({"weights": [1, 1, 1]}, "one number for each of the 2 atoms"),
        ({"weights": [1, [1]]}, "weights must"),
        ({"weights": [1, -1]}, "weight 1 must be"),
        ({"weights": [1, np.nan]}, "weight 1 must be a finite"),
        ({"weights": [1, 0], "positive": True}, "no weight may be 0"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(SubnyqError, match=message):
        lasso([[1, 2]], np.eye(2), 0.1, **options)

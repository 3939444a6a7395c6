"""Time `omp`, and non-negative and elastic-net codes, beside SPAMS and scikit-learn.

As in `lasso.py`, subnyq pays for its stopping test, and descent is told the loosest tolerance that
comes within 0.1% of the optimum. Each peer's `omp` is timed against ours with the same rule for
choosing atoms, and the squared errors must agree within 1%.
"""

import warnings
from functools import partial

import numpy as np
import spams
from sklearn.linear_model import ElasticNet, orthogonal_mp

from benchmarks.lasso import SAMPLE, problem
from benchmarks.signals import objectives
from benchmarks.timing import at_each_thread_count, print_row, seconds
from subnyq.sparse import lasso, omp

SVDB = "svdb, SPAMS's atoms"
# data, atoms, the penalty that they were learned at and are solved at, rows
PROBLEMS = [("ECG", 100, 0.1, 5_000), (SVDB, 150, 0.005, 2_000), ("Gaussian", 256, 0.1, 2_000)]
PURSUITS = [
    (*PROBLEMS[0], {"n_nonzero": 5}),
    (*PROBLEMS[1], {"n_nonzero": 30}),
    (*PROBLEMS[1], {"tolerance": 0.01}),
    (*PROBLEMS[2], {"n_nonzero": 10}),
    ("Gaussian", 1024, 0.1, 1_000, {"n_nonzero": 20}),
    (SVDB, 150, 0.005, 1, {"n_nonzero": 10}),
    (SVDB, 150, 0.005, 16, {"n_nonzero": 10}),
]
VARIANTS = {"non-negative": {"positive": True}, "elastic net": {"ridge": 0.1}}


def show(*titles, ours, peers, ratio):
    print_row(*titles, *(f"{1e6 * each:,.1f}" for each in (*ours, *peers)), f"{ratio:.1f}×")


def pursuit(data, atoms, penalty, rows, limit, threads):
    signals, dictionary = problem(data, atoms, penalty)
    signals = signals[:rows]
    dictionary = dictionary / np.linalg.norm(dictionary, axis=1, keepdims=True)  # as peers need
    count, error = limit.get("n_nonzero"), limit.get("tolerance")

    def by_spams(rows):
        limits = {"L": count or min(dictionary.shape), "eps": error or 0.0}
        return spams.omp(rows.T, dictionary.T, numThreads=threads, **limits).T

    def by_sklearn(rows):
        limits = {"n_nonzero_coefs": count, "tol": error, "precompute": len(rows) > 1}
        return orthogonal_mp(dictionary.T, rows.T, **limits).T.reshape(len(rows), -1)

    ours, peers = [], []
    for peer, some in (by_spams, signals), (by_sklearn, signals[: 4 * SAMPLE]):
        own = partial(omp, dictionary=dictionary, order_recursive=peer is by_spams, **limit)
        errors = [np.square(some - solver(some) @ dictionary).sum() for solver in (own, peer)]
        assert errors[0] <= 1.01 * errors[1], errors
        ours.append(seconds(partial(own, signals), 0.2) / rows)
        peers.append(seconds(partial(peer, some), 0.2) / len(some))
    name = ", ".join(f"{key}={value}" for key, value in limit.items())
    show(data, atoms, name, f"{rows:,}", ours=ours, peers=peers, ratio=min(np.divide(peers, ours)))


def variant(data, atoms, penalty, rows, name, threads):
    signals, dictionary = problem(data, atoms, penalty)
    signals, options = signals[:rows], {"positive": False, "ridge": 0.0} | VARIANTS[name]
    positive, ridge = options.values()
    some = signals[: 2 * SAMPLE]

    def by_spams(rows, atoms=dictionary):
        sizes = {"lambda1": penalty, "lambda2": ridge, "L": len(atoms)}
        return spams.lasso(rows.T, D=atoms.T, pos=positive, numThreads=threads, **sizes).T

    def by_descent(tolerance):
        strength, share = (penalty + ridge) / some.shape[1], penalty / (penalty + ridge)
        fixed = {"fit_intercept": False, "precompute": True, "max_iter": 100_000}
        model = ElasticNet(strength, l1_ratio=share, positive=positive, tol=tolerance, **fixed)
        return model.fit(dictionary.T, some.T).coef_

    def total(codes):
        return objectives(some, dictionary, codes, penalty).sum() + ridge / 2 * (codes**2).sum()

    limit = 1.001 * total(by_spams(np.float64(some), np.float64(dictionary)).toarray())
    own = partial(lasso, signals, dictionary, penalty, **options)
    assert total(own()[: len(some)]) <= limit
    loosest = next(each for each in 3.0 ** -np.arange(1, 14) if total(by_descent(each)) <= limit)
    ours = seconds(own, 0.2) / rows
    peers = [
        seconds(partial(by_spams, signals)) / rows,
        seconds(partial(by_descent, loosest)) / len(some),
    ]
    show(data, atoms, penalty, name, ours=[ours], peers=peers, ratio=min(peers) / ours)


def main(threads):
    warnings.simplefilter("ignore")  # the peers' complaints about loose tolerances
    print("Microseconds a row.\n")
    ours = "subnyq, SPAMS's rule", "subnyq, sklearn's"
    print_row("Data", "Atoms", "Limit", "Rows", *ours, "SPAMS", "sklearn", "Speed-up", header=True)
    for case in PURSUITS:
        pursuit(*case, threads)
    print()
    peers = "SPAMS", "sklearn descent"
    print_row("Data", "Atoms", "Penalty", "Codes", "subnyq", *peers, "Speed-up", header=True)
    for name in VARIANTS:
        for case in PROBLEMS:
            variant(*case, name, threads)


if __name__ == "__main__":
    at_each_thread_count(main, __doc__)

"""Time dictionary learners to the same held-out objective on ECG windows.

SPAMS sets the target: the lowest objective that it reaches in three passes over the training
windows, at any of several batch sizes. Each learner is then timed to that target at its best
batch size, with its set-up and without the scoring.
"""

import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import spams
from sklearn.decomposition import MiniBatchDictionaryLearning

from benchmarks.signals import ecg_windows, objectives
from benchmarks.timing import at_each_thread_count, print_row
from subnyq.sparse import OnlineDictionaryLearning, lasso

CASES = [(100, 0.1), (150, 0.005)]  # atoms, penalty
BATCH_SIZES = [32, 128, 512]
PASSES = 3
PATIENCE = 15  # scikit-learn is stopped after this many times subnyq's time


def timed(learn: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    start = time.perf_counter()
    dictionary = learn()
    return time.perf_counter() - start, dictionary


def learn_spams(training, atoms, penalty, threads, size) -> np.ndarray:
    schedule = {"iter": PASSES * len(training) // size, "batchsize": size, "numThreads": threads}
    return spams.trainDL(training.T, K=atoms, lambda1=penalty, verbose=False, **schedule).T


def learn_subnyq(training, atoms, penalty, size, n_batches) -> np.ndarray:
    schedule = {"n_batches": n_batches, "batch_size": size, "random_state": 0}
    return OnlineDictionaryLearning(atoms, penalty, **schedule).fit(training).components_


def time_subnyq(training, atoms, penalty, size, is_good, limit_s) -> float:
    """Fit afresh on ever more batches, until the dictionary is good enough."""
    n_batches, spent = 2_000 // size, 0.0
    while spent < limit_s:
        spent, dictionary = timed(partial(learn_subnyq, training, atoms, penalty, size, n_batches))
        if is_good(dictionary):
            return spent
        n_batches += n_batches // 4 + 1
    return np.inf


def time_sklearn(training, atoms, penalty, size, is_good, limit_s) -> float:
    """Feed batches until the dictionary is good enough. Descent is its faster coder here."""
    learner = MiniBatchDictionaryLearning(
        atoms, alpha=penalty, batch_size=size, fit_algorithm="cd", random_state=0
    )
    random, spent = np.random.default_rng(0), 0.0
    while spent < limit_s:
        for _ in range(1_024 // size):
            spent += timed(partial(learner.partial_fit, random.choice(training, size)))[0]
        if is_good(learner.components_):
            return spent
    return np.inf


def compare(training, held_out, atoms: int, penalty: float, threads: int) -> None:
    def score(dictionary: np.ndarray) -> float:
        return objectives(
            held_out, dictionary, lasso(held_out, dictionary, penalty), penalty
        ).mean()

    problem = training, atoms, penalty
    runs = [timed(partial(learn_spams, *problem, threads, size)) for size in BATCH_SIZES]
    target, spams_s = min((score(dictionary), spent) for spent, dictionary in runs)

    def fastest(timer: Callable[..., float], limit_s: float) -> float:
        best = np.inf
        for size in reversed(BATCH_SIZES):
            spent = timer(*problem, size, lambda atoms: score(atoms) <= target, min(best, limit_s))
            best = min(best, spent)
        return best

    learn_subnyq(*problem, 512, 2)  # loads the compiled code
    ours_s = fastest(time_subnyq, spams_s)
    sklearn_s = fastest(time_sklearn, PATIENCE * ours_s)
    above = "over " if sklearn_s == np.inf else ""
    sklearn_s = PATIENCE * ours_s if above else sklearn_s
    times = f"{ours_s:.2f}", f"{spams_s:.2f}", f"{above}{sklearn_s:.2f}"
    ratios = f"{spams_s / ours_s:.1f}×", f"{above}{sklearn_s / ours_s:.0f}×"
    print_row(atoms, penalty, f"{target:.5f}", *times, *ratios)


def main(threads: int) -> None:
    warnings.simplefilter("ignore")  # scikit-learn's convergence warnings
    training, held_out = np.split(ecg_windows(6_000), [5_000])
    times = "subnyq (s)", "SPAMS trainDL (s)", "scikit-learn (s)"
    print_row("Atoms", "Penalty", "Objective", *times, "On SPAMS", "On scikit-learn", header=True)
    for atoms, penalty in CASES:
        compare(training, held_out, atoms, penalty, threads)


if __name__ == "__main__":
    at_each_thread_count(main, __doc__)

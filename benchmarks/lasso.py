"""Time `subnyq.sparse.lasso` beside its peers, to within 0.1% of the optimal objective.

subnyq runs at its defaults and pays for its stopping test. Each peer is told in advance the
cheapest of its settings that is good enough, gets float32 in its own layout, and keeps its own
output format. Every time includes the solver's set-up.
"""

import warnings
from collections.abc import Iterator
from functools import cache, partial

import numpy as np
import spams
import torch
from scipy.sparse import issparse
from sklearn.decomposition import MiniBatchDictionaryLearning, sparse_encode
from sklearn.linear_model import Lasso

from benchmarks.signals import ecg_windows, motion_windows, normalised, objectives
from benchmarks.timing import at_each_thread_count, print_row, seconds
from subnyq.sparse import OnlineDictionaryLearning, lasso

SAMPLE = 128  # rows on which the peers' settings are chosen
HOPELESS = 5  # a peer this many times slower than the best so far is not run further
STEPS = sorted({round(1.25**power) for power in range(36)})

# data, atoms, penalty, rows
CASES = [
    ("ECG", 100, 0.1, 10_000),
    ("ECG", 150, 0.005, 10_000),
    *[("ECG", 100, 0.1, rows) for rows in (1, 16, 128, 100_000)],
    *[("ECG", 150, 0.005, rows) for rows in (1, 16, 128)],
    ("ECG", 32, 0.1, 1),
    ("ECG", 32, 0.02, 2_000),
    ("ECG", 400, 0.02, 2_000),
    *[("ECG", 1024, 0.05, rows) for rows in (1, 128, 2_000)],
    ("ECG", 100, 0.5, 2_000),
    ("ECG", 150, 0.0005, 1_000),
    ("motion", 128, 0.1, 2_000),
    ("motion", 256, 0.01, 500),
    ("Gaussian", 32, 0.01, 1),
    ("Gaussian", 32, 0.01, 10_000),
    *[("Gaussian", 256, 0.1, rows) for rows in (1, 16, 2_000)],
    ("Gaussian", 256, 0.01, 500),
    ("Gaussian", 1024, 0.1, 500),
    ("svdb, SPAMS's atoms", 150, 0.005, 5_000),
    ("svdb, SPAMS's atoms", 256, 0.05, 2_000),
    ("svdb, sklearn's atoms", 150, 0.005, 2_000),
    ("svdb, cosines", 256, 0.02, 1_000),
    ("svdb, bells", 256, 0.02, 1_000),
]


def largest_eigenvalue(dictionary: np.ndarray) -> float:
    narrow = dictionary if len(dictionary) < dictionary.shape[1] else dictionary.T
    return float(np.linalg.eigvalsh(narrow @ narrow.T)[-1])


def spams_lasso(signals, dictionary, penalty, threads, _):
    return spams.lasso(signals.T, D=dictionary.T, lambda1=penalty, numThreads=threads).T


def spams_fista(signals, dictionary, penalty, threads, steps):
    start = np.zeros((len(dictionary), len(signals)), np.float32, order="F")
    model = {"loss": "square", "regul": "l1", "lambda1": penalty, "compute_gram": True}
    step = {"L0": largest_eigenvalue(dictionary), "fixed_step": True}
    limits = {"max_it": steps, "it0": steps + 1, "tol": 0.0, "numThreads": threads}
    return spams.fistaFlat(signals.T, dictionary.T, start, **model, **step, **limits).T


def sklearn_lars(signals, dictionary, penalty, _, __):
    return sparse_encode(signals, dictionary, alpha=penalty, check_input=False)


def sklearn_descent(signals, dictionary, penalty, _, tolerance):
    alpha, gram = penalty / signals.shape[1], len(signals) > 1
    model = Lasso(alpha, fit_intercept=False, precompute=gram, tol=tolerance, max_iter=100_000)
    return model.fit(dictionary.T, signals.T).coef_.reshape(len(signals), -1)


@torch.inference_mode()
def torch_fista(signals, dictionary, penalty, _, steps):
    step = 1 / largest_eigenvalue(dictionary)
    atoms = torch.from_numpy(dictionary)
    transition = torch.eye(len(atoms)) - step * atoms @ atoms.T
    results = []
    for chunk in torch.from_numpy(signals).split(1024):  # small enough to stay in cache
        offset = chunk @ (step * atoms.T)
        codes = point = torch.zeros_like(offset)
        kappa = 1.0
        for _ in range(steps):
            moved = torch.addmm(offset, point, transition)
            previous, codes = codes, torch.nn.functional.softshrink(moved, step * penalty)
            previous_kappa, kappa = kappa, (1 + (1 + 4 * kappa**2) ** 0.5) / 2
            point = torch.lerp(previous, codes, 1 + (previous_kappa - 1) / kappa)
        results.append(codes)
    return torch.cat(results).numpy()


# Each peer's settings, from the cheapest up.
PEERS = {
    "SPAMS lasso": (spams_lasso, [None]),
    "PyTorch FISTA": (torch_fista, STEPS),
    "SPAMS fistaFlat": (spams_fista, STEPS),
    "sklearn descent": (sklearn_descent, [3.0**-power for power in range(1, 14)]),
    "sklearn LARS": (sklearn_lars, [None]),
}


@cache
def windows(data: str) -> np.ndarray:
    if data == "svdb":
        return ecg_windows(10_000, data, 128)
    return ecg_windows(15_000) if data == "ECG" else motion_windows(7_000)


def others_atoms(kind: str, training: np.ndarray, atoms: int) -> np.ndarray:
    """Dictionaries that subnyq had no hand in. The last two are smooth, and very coherent."""
    penalty, times = 0.02, np.arange(128) + 0.5
    if kind == "SPAMS's atoms":
        sizes = {"K": atoms, "iter": 100, "batchsize": 256, "numThreads": 1}
        return spams.trainDL(training.T, lambda1=penalty, verbose=False, **sizes).T
    if kind == "sklearn's atoms":
        options = {"alpha": penalty, "max_iter": 1, "fit_algorithm": "cd", "random_state": 0}
        return MiniBatchDictionaryLearning(atoms, **options).fit(training).components_
    if kind == "cosines":
        return normalised(np.cos(np.pi * np.arange(1, atoms + 1)[:, None] / atoms * times))
    centres = np.linspace(0, 128, atoms)[:, None]
    return normalised(
        np.exp(-0.5 * ((times - centres) / np.resize([[1], [2], [4], [8]], (atoms, 1))) ** 2)
    )


@cache
def problem(data: str, atoms: int, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """Signals of 128 features and norm 1, and a dictionary learned on other windows."""
    random = np.random.default_rng(0)
    if data == "Gaussian":
        return tuple(normalised(random.standard_normal((rows, 128))) for rows in (10_000, atoms))
    data, _, kind = data.partition(", ")
    training, signals = np.split(windows(data), [5_000])
    if kind:
        return signals, np.ascontiguousarray(others_atoms(kind, training, atoms), np.float32)
    learner = OnlineDictionaryLearning(atoms, penalty, n_batches=30, random_state=0)
    dictionary = learner.fit(training).components_
    if data == "motion":
        return signals, dictionary
    sensing = random.choice(np.float32([-1, 1]), (512, 128)) / np.float32(128**0.5)
    return normalised(signals @ sensing), dictionary @ sensing


def peer_times(signals, dictionary, penalty, threads, excess) -> Iterator[tuple[float, bool]]:
    """Each peer's seconds a row, and whether that is its full run or it was stopped early."""
    best, sample = np.inf, signals[:SAMPLE]
    for solver, settings in PEERS.values():
        for setting in settings:
            trial = partial(solver, sample, dictionary, penalty, threads, setting)
            codes = []
            time = seconds(lambda: codes.append(trial()), 1e-9) / len(sample)  # noqa: B023
            if time > HOPELESS * best:  # once more, in case that was a cold start
                time = seconds(trial, 0.01) / len(sample)
            if time > HOPELESS * best:
                yield time, False
                break
            if excess(codes[0]) <= 1e-3:
                run = partial(solver, signals, dictionary, penalty, threads, setting)
                time = seconds(run) / len(signals)
                best = min(best, time)
                yield time, True
                break
        else:
            yield np.nan, True


def compare(data: str, atoms: int, penalty: float, rows: int, threads: int) -> None:
    signals, dictionary = problem(data, atoms, penalty)
    signals = np.resize(signals, (rows, signals.shape[1]))
    checked = signals[:1_000]
    exact = spams_lasso(np.float64(checked), np.float64(dictionary), penalty, threads, None)
    optima = objectives(checked, dictionary, exact.toarray(), penalty)

    def excess(codes) -> np.floating:
        """How far the summed objective of the first rows is above its optimum."""
        codes = codes.toarray() if issparse(codes) else codes[: len(checked)]
        reached = objectives(checked[: len(codes)], dictionary, codes, penalty)
        return reached.sum() / optima[: len(codes)].sum() - 1

    reached = excess(lasso(signals, dictionary, penalty))
    assert reached <= 1e-3, f"lasso ended {reached:.2%} above the optimum"
    ours = seconds(partial(lasso, signals, dictionary, penalty), 0.2) / rows
    peers = list(peer_times(signals, dictionary, penalty, threads, excess))
    ratio = np.nanmin([time for time, _ in peers]) / ours
    cells = [f"{1e6 * time:,.1f}" if full else f"({1e6 * time:,.0f})" for time, full in peers]
    print_row(data, atoms, penalty, f"{rows:,}", f"{1e6 * ours:.1f}", *cells, f"{ratio:.1f}×")


def main(threads: int) -> None:
    warnings.simplefilter("ignore")  # the peers' complaints about loose tolerances
    print(f"Microseconds a row. In brackets: stopped early, on at most {SAMPLE} rows.\n")
    print_row("Data", "Atoms", "Penalty", "Rows", "subnyq", *PEERS, "Speed-up", header=True)
    for case in CASES:
        compare(*case, threads)


if __name__ == "__main__":
    at_each_thread_count(main, __doc__)

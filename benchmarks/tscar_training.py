"""`subnyq train tscar mitdb`, beside scikit-learn fitting only its two dictionaries."""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.decomposition import MiniBatchDictionaryLearning

from benchmarks.processes import measure_command
from benchmarks.signals import normalised
from benchmarks.timing import at_each_thread_count, print_row
from benchmarks.tscar_protocol import PER_CLASS, RECIPE, balanced, windows_of


def benchmark(threads):
    with tempfile.TemporaryDirectory() as folder:
        seconds, memory = measure_command("train", "tscar", "mitdb", "-o", Path(folder) / "model")
    windows, labels = balanced(*windows_of("train"), PER_CLASS, np.random.default_rng(0))
    start = time.perf_counter()
    for stage, rows in ((RECIPE.classifier, windows), (RECIPE.decoder, windows[labels == 0])):
        # Coordinate descent, and its own early stopping, are scikit-learn's quickest settings.
        learner = MiniBatchDictionaryLearning(
            stage.atoms, alpha=stage.penalty, fit_algorithm="cd", random_state=0
        )
        with warnings.catch_warnings(action="ignore"):
            learner.fit(normalised(rows))
    print_row("subnyq train, s", "Peak memory, MB", "scikit-learn, s", header=True)
    print_row(f"{seconds:.1f}", f"{memory:.0f}", f"{time.perf_counter() - start:.1f}")


if __name__ == "__main__":
    at_each_thread_count(benchmark, __doc__)

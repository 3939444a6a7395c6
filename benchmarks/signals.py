"""Real windows for the benchmarks, from the data sets under SUBNYQ_DATA."""

import numpy as np

from subnyq.evaluation import Truth
from subnyq.io import choose_lead, open_data
from subnyq.training import Track


def normalised(rows: np.ndarray) -> np.ndarray:
    """Rows of mean 0 and norm 1, in float32."""
    rows = rows - rows.mean(axis=1, keepdims=True)
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def ecg_windows(count: int, data: str = "mitdb", rate_hz: int = 512) -> np.ndarray:
    """One-second windows at random places in all the records of a data set."""
    random = np.random.default_rng(0)
    entries = open_data(data).entries
    windows = []
    for entry in entries:
        recording = entry.read()
        lead = recording.samples([choose_lead(recording, ["MLII"])], rate_hz)[:, 0]
        seconds = lead[: len(lead) // rate_hz * rate_hz].reshape(-1, rate_hz)
        seconds = seconds[np.ptp(seconds, axis=1) > 0]
        windows.append(random.permutation(seconds)[: count // len(entries) + 1].copy())
    return normalised(random.permutation(np.concatenate(windows))[:count])


def motion_windows(count: int) -> np.ndarray:
    """Windows (count, 128) of single accelerometer axes from HAPT."""
    paths = sorted({entry.path for entry in open_data("hapt").entries})[:20]
    samples = np.concatenate([np.loadtxt(path) for path in paths]).T.ravel()
    windows = samples[: len(samples) // 128 * 128].reshape(-1, 128)
    return normalised(np.random.default_rng(0).permutation(windows)[:count])


def track_of(case, recipe, classes) -> Track:
    return Track(case.samples(recipe), Truth(case.spans, classes), case.data)


def objectives(
    signals: np.ndarray, dictionary: np.ndarray, codes: np.ndarray, penalty: float
) -> np.ndarray:
    """Each row's lasso objective, in float64."""
    codes = codes.astype(np.float64)
    return 0.5 * ((signals - codes @ dictionary) ** 2).sum(axis=1) + penalty * abs(codes).sum(
        axis=1
    )

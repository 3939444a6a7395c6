"""The page of `evaluate --report`."""

import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from subnyq.evaluation.cases import Case, Data, Truth, load_cases
from subnyq.io import atomic_file
from subnyq.io.modalities import ECG
from subnyq.pipeline.feed import connect
from subnyq.report.pages import write_page
from subnyq.report.strips import Paper, Strip, draw_strip
from subnyq.results.model import Model

Scores = Mapping[str, Any]

MOST_SUBJECTS = 200

AXES: dict[str, Callable[[Scores], float]] = {
    "Bytes a second": lambda cost: cost["bytes_per_s"],
    "Share of samples, %": lambda cost: 100 * cost["share_of_samples"],
    "Modelled power, µW": lambda cost: cost["modelled_energy"]["total_uw"],
}


class Point(NamedTuple):
    name: str
    x: float  # percent of the plot, from the left
    y: float  # and from the top
    fixed: bool
    scores: Scores


def report_scores(
    path: str | Path, model: Model, data: Data | Iterable[Data], scores: Scores
) -> None:
    """Write what `evaluate(model, data, sweep=True)` returned as one page."""
    by_subject = scores["by_subject"]
    costs = list(AXES)[1:] if model.recipe.link.node_decides else list(AXES)[:1]
    worst_first = sorted(
        by_subject, key=lambda subject: _main(by_subject[subject])["accuracy"] or 0
    )
    with atomic_file(path) as scratch:
        write_page(
            scratch,
            "scores.html",
            scores=scores,
            main=_main,
            is_ecg=ECG in model.recipe.signal.modalities,
            curves=[_curve(scores, cost) for cost in costs],
            subjects=worst_first[:MOST_SUBJECTS],
            examples=_examples(model, data, scores),
        )


def _main(scores: Scores) -> Scores:
    own: Scores = scores["windows"]
    return own


def _curve(scores: Scores, title: str) -> dict[str, Any]:
    """Place every fixed level and operating point, with cost on a logarithmic axis."""
    runs = [(name, own, True) for name, own in scores.get("levels", {}).items()]
    runs += [(name, own, False) for name, own in scores.get("operating_points", {}).items()]
    if not scores.get("operating_points"):
        runs.append((scores["level"] or "closed loop", scores, bool(scores["level"])))
    costs = np.log([AXES[title](own["cost"]) for _, own, _ in runs])
    accuracies = np.array([100 * (_main(own)["accuracy"] or 0) for _, own, _ in runs])
    left, right = costs.min() - 0.25, costs.max() + 0.25
    step = next(size for size in (0.5, 1, 2, 5, 10, 25) if np.ptp(accuracies) <= 4 * size)
    bottom = step * np.floor(accuracies.min() / step - 0.2)
    top = min(100, step * np.ceil(accuracies.max() / step + 0.2))

    def x(cost: float) -> float:
        return float(100 * (cost - left) / (right - left))

    def y(accuracy: float) -> float:
        return float(100 * (top - accuracy) / (top - bottom))

    marks = [digit * 10.0**power for power in range(-1, 6) for digit in (1, 2, 3, 5)]
    points = [
        Point(name, x(cost), y(accuracy), fixed, own)
        for (name, own, fixed), cost, accuracy in zip(runs, costs, accuracies, strict=True)
    ]
    return {
        "points": points,
        "cost": title,
        "x_ticks": [(x(np.log(mark)), mark) for mark in marks if left < np.log(mark) < right],
        "y_ticks": [(y(mark), mark) for mark in np.arange(bottom, top + step / 2, step)],
    }


def _examples(
    model: Model, data: Data | Iterable[Data], scores: Scores
) -> list[tuple[str, float, Strip]]:
    """Draw the subjects with the lowest, the middle and the highest PRD."""
    prds = {
        name: own["prd"]["median"] for name, own in scores["by_subject"].items() if "prd" in own
    }
    ranked = sorted(prds, key=lambda name: prds[name])
    chosen = dict.fromkeys(ranked[:1] + ranked[len(ranked) // 2 :][:1] + ranked[-1:])
    cases = load_cases(data, "test", model.recipe.labels.notes) if chosen else []
    examples = []
    for subject in chosen:
        strips = (
            _compare(model, case, scores["level"]) for case in cases if case.subject == subject
        )
        if strip := next(filter(None, strips), None):
            examples.append((subject, prds[subject], strip))
    return examples


def _compare(model: Model, case: Case, level: str | None) -> Strip | None:
    signal, recording = model.recipe.signal, case.open()
    result = model.run(recording, level=level)
    windows = result.windows
    truth = Truth(case.spans, model.recipe.labels.flagged)
    right = windows.reconstructed & (truth.over(windows.start_s, windows.end_s, 0.5) >= 0)
    if not right.any():
        return None
    paper = Paper.of(result.summary)
    count = math.ceil(paper.row_s / signal.window_s - 1e-9)
    first = int((np.convolve(right, np.ones(count))[count - 1 :] * right).argmax())
    start_s = windows.start_s[first]
    start = round(start_s * signal.rate_hz)
    samples = recording.samples(connect(recording, signal)[0], signal.rate_hz)
    original = samples[start : start + round(paper.row_s * signal.rate_hz), 0]
    (rebuilt,) = result.excerpts([(start_s, (start + len(original)) / signal.rate_hz)])
    coarse = bool(windows.coarse[first : first + count].any())
    return draw_strip((original, rebuilt), paper, start_s, coarse=coarse)

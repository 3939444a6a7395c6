"""Files as each released format wrote them, from simulated ECG. Never write them again."""

import csv
from pathlib import Path

import pytest

import subnyq


@pytest.mark.parametrize("folder", sorted(Path(__file__).parent.glob("format-*")))
def test_a_released_model_and_stream_give_the_results_that_they_gave(folder):
    windows = subnyq.load(folder / "tiny.model").run(folder / "simulated.snq").windows
    with (folder / "windows.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert windows.label.tolist() == [row["label"] for row in rows]
    assert windows.measurements.tolist() == [int(row["measurements"]) for row in rows]
    assert windows.confidence == pytest.approx(
        [float(row["confidence"]) for row in rows], abs=0.002
    )

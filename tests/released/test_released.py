"""Files as each released format wrote them, from simulated signals. Never write them again."""

import csv
from pathlib import Path

import pytest

import subnyq

FOLDERS = sorted(Path(__file__).parent.glob("format-*"))


def assert_as_stored(windows, table):
    with table.open() as file:
        rows = list(csv.DictReader(file))
    assert windows.label.tolist() == [row["label"] for row in rows]
    assert windows.measurements.tolist() == [int(row["measurements"]) for row in rows]
    assert windows.confidence == pytest.approx(
        [float(row["confidence"]) for row in rows], abs=0.002
    )


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_released_model_and_stream_give_the_results_that_they_gave(folder):
    windows = subnyq.load(folder / "tiny.model").run(folder / "simulated.snq").windows
    assert_as_stored(windows, folder / "windows.csv")


@pytest.mark.parametrize("folder", FOLDERS)
@pytest.mark.parametrize("name", ["ecg-af", "imu-activity"])
def test_a_stream_of_a_shipped_model_gives_the_results_that_it_gave(folder, name):
    assert_as_stored(subnyq.load(name).run(folder / f"{name}.snq").windows, folder / f"{name}.csv")

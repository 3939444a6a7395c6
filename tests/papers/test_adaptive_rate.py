"""The adaptive-rate paper's experiments, on a few people and with little training.

One test person and two epochs leave wide swings between seeds, so the bounds ask only for trends.
"""

import numpy as np
import pytest

BOTH = pytest.mark.parametrize("recipe", ["adaptive-cnn", "imu-activity"])


@pytest.fixture(scope="module")
def output(quick_run):
    return quick_run("adaptive_rate")


@pytest.fixture
def tables(output):
    return output[0]


def test_the_tables_and_figures_are_written(output):
    figures = {"least-rate.png", "entropy.png", "trade-off.png"}
    assert output[1] == {"tables.md", "tables.json", *figures}


@BOTH
def test_every_window_has_one_least_level_and_lying_needs_the_lowest(tables, recipe):
    least = tables[f"{recipe}: least level that is right, % of windows"]
    assert [sum(row.values()) for row in least.values()] == pytest.approx([100] * 6)
    assert next(iter(least["lying"].values())) > 50


@BOTH
def test_wrong_predictions_have_more_entropy(tables, recipe):
    right, wrong = (list(row.values()) for row in tables[f"{recipe}: entropy"].values())
    assert np.mean(wrong) > 1.05 * np.mean(right)


def test_accuracy_rises_with_the_rate(tables):
    claims = tables["The paper's claims"]
    low, full = (claims[f"Accuracy fixed at {rate}%"]["Here, %"] for rate in (10, 100))
    assert full > max(50, low + 5)


def test_bursts_save_sensor_power_where_skipped_samples_do_not(tables):
    masks, bursts = (
        [row["Sensor, µW"] for row in tables[f"{recipe}: accuracy and modelled energy"].values()]
        for recipe in ("adaptive-cnn", "imu-activity")
    )
    assert min(masks) == pytest.approx(max(masks))
    assert min(bursts) < 0.1 * min(masks)

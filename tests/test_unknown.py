"""What the shipped motion models say of what they can't know."""

import json

import numpy as np
import pytest
from support import command, motion, motion_recording, table

import subnyq
from subnyq.integer import IntegerModel
from subnyq.methods.motion.thresholds import MOST_MARGIN, choose_margin

MODELS = pytest.mark.parametrize("name", ["imu-activity", "imu-wrist"])


def labels(model, samples):
    return model.run(motion_recording(samples)).windows.label[: len(samples) // 128]


@MODELS
@pytest.mark.parametrize("noise_g", [0.001, 0.003])
def test_a_device_on_a_table_is_unknown_and_costs_the_least(name, noise_g):
    model = subnyq.load(name)
    runs = [model.run(motion_recording(table(128, seed, noise_g))).windows for seed in range(6)]
    assert np.mean([each.label == "unknown" for each in runs]) >= 0.94
    assert np.mean([each.level == model.sensor.levels[0].name for each in runs]) >= 0.85


@MODELS
def test_a_device_that_is_put_down_is_unknown_within_a_minute_until_it_is_worn(name):
    model = subnyq.load(name)
    resting = np.float32([0, 0.3, 0.95, 0, 0, 0]) + table(128) - table(128).mean(axis=0)
    breathing = resting + 0.01 * np.sin(np.arange(len(resting)) / 30, dtype=np.float32)[:, None]
    called = labels(model, np.vstack([breathing, resting, breathing]))
    assert set(called[50 + 18 : 100]) == {"unknown"}
    assert "unknown" not in {*called[5:50], *called[105:]}


def test_doubt_raises_the_level_before_the_answer_is_unknown(imu_activity):
    seated = np.float32([0.3, 0.3, 0.9, 0, 0, 0]) + table(64) - table(64).mean(axis=0)
    seated += 0.01 * np.sin(np.arange(len(seated)) / 30, dtype=np.float32)[:, None]
    shaken = motion("sprint", 64)[:, [1, 0, 2, 3, 4, 5]]
    model = imu_activity.changed({"give_up": 1})
    windows = model.run(motion_recording(np.vstack([seated, shaken]))).windows
    first = int(np.argmax(windows.label[10:] == "unknown")) + 10
    assert 25 < first < 40
    assert windows.measurements[first] > windows.measurements[24]
    assert np.mean(windows.label[first:] == "unknown") > 0.8


def test_the_margin_is_the_least_that_loses_little_of_what_is_right():
    logits, truth = np.zeros((100, 10, 3), np.float32), np.zeros((100, 10), np.int64)
    logits[..., 1], logits[..., 2] = -5, np.linspace(-1, 1, 100)[:, None]
    assert choose_margin(logits, truth) == pytest.approx(1, abs=0.03)
    assert choose_margin(logits, truth + 1) < 0.5  # a wrong label is no loss
    assert choose_margin(logits + np.float32([0, 0, 9]), truth) == MOST_MARGIN


def test_run_takes_the_int8_arithmetic_and_says_so(imu_wrist, tmp_path):
    samples, path = motion("stroll"), tmp_path / "walk.csv"
    header = "acc_x (g),acc_y (g),acc_z (g)"
    np.savetxt(path, samples[:, :3], "%.3f", ",", header=header, comments="")
    done = command("run", "imu-wrist", path, "--rate", "50", "--int8", "-o", tmp_path)
    assert done.returncode == 0, done.stderr
    assert "int8" in json.loads((tmp_path / "walk" / "summary.json").read_text())["notes"][0]
    written = np.loadtxt(tmp_path / "walk" / "windows.csv", delimiter=",", skiprows=1, usecols=3)
    integer, real = (
        each.run(subnyq.read(path, rate=50)).windows.confidence
        for each in (IntegerModel(imu_wrist), imu_wrist)
    )
    assert np.abs(written - integer).max() < 0.001 < np.abs(written - real).max()


def test_the_modelled_power_counts_sleep_and_names_its_registers(imu_wrist):
    source = motion_recording(table())
    asleep, free = (
        each.run(source, level=imu_wrist.sensor.levels[0].name).summary["modelled_energy"]
        for each in (imu_wrist, imu_wrist.changed({"device.sleep_uw": 0}))
    )
    assert asleep["total_uw"] - free["total_uw"] == pytest.approx(3.16 * 3, abs=0.1)
    assert "XL_HM_MODE" in asleep["sensor_registers"]

import numpy as np
import pytest
from support import GAITS, motion, motion_recording, table

from subnyq.integer.model import IntegerModel
from subnyq.methods.motion.c import activity_script
from subnyq.pipeline.measurements import INVALID, to_counts

WINDOW = 128


def outing():
    return np.vstack([motion(gait, 26, seed) for seed in (0, 1) for gait in GAITS])


@pytest.mark.parametrize(
    "goal",
    [{}, {"budget_share": 0.06}, {"kind": "fixed"}],
    ids=["give up a point", "a budget", "the top level"],
)
def test_the_c_node_plans_and_decides_as_the_reference(imu_activity, first_difference, goal):
    model = imu_activity.changed(goal)
    counts = to_counts(outing(), model.recipe.signal)
    counts[5 * WINDOW - 1, 0] = INVALID
    counts[9 * WINDOW : 11 * WINDOW] = 3
    counts[13 * WINDOW : 15 * WINDOW, :3] = 3
    wild = np.random.default_rng(0).integers(-(2**31) + 1, 2**31, (8 * WINDOW, 6))
    wild >>= np.arange(0, 16, 2).repeat(WINDOW)[:, None]
    counts = np.vstack([wild, counts])
    for channels in (None, [0, 1, 2]):
        assert first_difference(model, activity_script(IntegerModel(model), counts, channels)) == 0


def test_the_c_says_unknown_as_the_reference_does(imu_wrist, first_difference):
    samples = np.vstack(
        [table(20), outing(), table(60, 1), 4 * motion("sprint"), table(40, 2, 0.005)]
    )
    samples[-1000:, 0] += np.linspace(0, 0.05, 1000)
    model, counts = IntegerModel(imu_wrist), to_counts(samples, imu_wrist.recipe.signal)
    assert {"unknown"} < set(model.run(motion_recording(samples)).windows.label)
    assert first_difference(imu_wrist, activity_script(model, counts)) == 0


@pytest.mark.parametrize("channels", [None, [0, 1, 2]])
def test_the_c_follows_a_change_of_goal_as_the_reference_does(
    imu_wrist, first_difference, channels
):
    random, counts = np.random.default_rng(0), to_counts(outing(), imu_wrist.recipe.signal)
    goals = {}
    for start in range(0, 160, 20):
        goals[start] = {"budget_uw": round(random.uniform(25, 120), 3)}
        goals[start + 7] = {"give_up": round(random.uniform(0, 6), 3), "save": "energy"}
        goals[start + 10] = {"budget_share": round(random.uniform(0.03, 0.15), 4)}
        goals[start + 17] = {"give_up": round(random.uniform(0, 6), 3), "save": "samples"}
    goals[159] = {"budget_uw": 2000}
    script = activity_script(IntegerModel(imu_wrist), np.tile(counts, (3, 1)), channels, goals)
    assert first_difference(imu_wrist, script) == 0


def test_only_a_failed_read_or_a_still_burst_is_unreadable(imu_activity):
    samples = motion("stroll")[: 5 * WINDOW].reshape(5, WINDOW, 6)
    samples[1, -1, 0] = np.nan
    samples[2, -2, 0] = samples[2, -1, 4] = np.nan  # skipped by the level
    samples[3, WINDOW // 4 :] = samples[3, 0]
    samples[4, -1, 0] = 1e9  # past full scale
    level = next(
        at
        for at, burst in enumerate(imu_activity.sensor.bursts)
        if burst.stride > 1 and not burst.gyroscope_samples
    )
    readable = IntegerModel(imu_activity).sensor.measure(samples, level).readable
    assert readable.tolist() == [True, False, True, False, False]


def test_a_live_gyroscope_does_not_hide_a_stuck_accelerometer(imu_activity):
    samples = motion("stroll")[: 2 * WINDOW].reshape(2, WINDOW, 6)
    samples[0, :, :3] = samples[1, :, 3:] = 0.5
    sensor = IntegerModel(imu_activity).sensor
    assert sensor.measure(samples, len(sensor.levels) - 1).readable.tolist() == [False, True]


@pytest.mark.parametrize("share", [0.04, 0.06])
def test_the_integer_controller_keeps_its_budget_at_every_moment(imu_activity, share):
    model = IntegerModel(imu_activity.changed({"budget_share": share}))
    measurements = model.run(motion_recording(outing())).windows.measurements
    spent = measurements.cumsum() / np.arange(1, len(measurements) + 1) / (6 * WINDOW)
    assert spent.max() <= share
    assert len(set(measurements[:-1])) > 1

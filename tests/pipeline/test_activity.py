"""The shipped activity model in the run loop."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import GAITS, MOTION, assert_same_windows, motion, motion_recording

from subnyq import SubnyqError
from subnyq.link.frames import REQUEST, Frame, write_frame
from subnyq.pipeline.device import Duty
from subnyq.pipeline.recipe import DEFAULT_DEVICE
from subnyq.pipeline.tables import Update

DAY = np.concatenate([motion(gait) for gait in GAITS])


@settings(max_examples=6)
@given(sizes=st.lists(st.integers(0, 900), max_size=20))
def test_pushing_chunks_of_any_size_gives_the_results_of_a_whole_run(imu_activity, sizes):
    monitor = imu_activity.monitor()
    updates = [monitor.push(chunk) for chunk in np.split(DAY, np.cumsum(sizes, dtype=int))]
    live = Update.join([*updates, monitor.finish()])
    assert_same_windows(live.windows, imu_activity.run(motion_recording(DAY)).windows)


@pytest.mark.parametrize("channels", [MOTION, MOTION[:3]])
def test_a_stream_gives_the_results_of_its_recording(imu_activity, tmp_path, channels):
    direct = imu_activity.encode(motion_recording(DAY, channels), tmp_path / "a.snq")
    streamed = imu_activity.run(tmp_path / "a.snq")
    assert_same_windows(direct.windows, streamed.windows)
    assert direct.summary == streamed.summary


@pytest.mark.parametrize("fill", ["noise", "invalid", "constant"])
@pytest.mark.parametrize("stuck", [False, True])
def test_samples_that_were_not_read_cannot_change_the_result(imu_activity, fill, stuck):
    sensor, random = imu_activity.sensor, np.random.default_rng(0)
    windows = DAY[: 40 * 128].reshape(40, 128, 6).copy()
    if stuck:
        windows[..., :3] = 0.5
    for level, mask in enumerate(sensor.masks):
        others = {"noise": random.normal(size=windows.shape), "invalid": np.nan, "constant": 0}
        scrambled = np.where(mask.T, windows, others[fill]).astype(np.float32)
        before, after = sensor.measure(windows, level), sensor.measure(scrambled, level)
        assert_same_windows(before, after)
        assert (after.readable != stuck).all()


def test_a_gateway_that_missed_the_header_asks_for_no_absent_gyroscope(imu_activity):
    model = imu_activity.changed({"give_up": 0})
    node, gateway = model.node(channels=MOTION[:3]), model.gateway()
    frames, updates = node.push(DAY[:, :3]), []
    next(frames)
    for frame in frames:
        updates.append(gateway.receive(frame))
        node.receive(updates[-1].reply)
    expected = model.run(motion_recording(DAY, MOTION[:3])).windows[:-1]
    assert_same_windows(Update.join(updates).windows, expected)


def test_a_node_ignores_a_request_for_a_sensor_that_it_lacks(imu_activity):
    node, gateway = imu_activity.node(channels=MOTION[:3], boot=0), imu_activity.gateway()
    top = len(imu_activity.sensor.levels) - 1
    request = write_frame(Frame(REQUEST, 0, top, payload=b"1"), imu_activity.sensing_key)
    able = imu_activity.node(boot=0)
    able.receive(request)
    assert "-g" in imu_activity.gateway().receive(b"".join(able.push(DAY))).windows.level[0]
    node.receive(request)
    levels = gateway.receive(b"".join(node.push(DAY[:, :3]))).windows.level
    assert "-g" in imu_activity.sensor.levels[top].name
    assert len(levels)
    assert not any("-g" in level for level in levels)


@pytest.mark.parametrize("budget", [0.03, 0.05, 0.1])
def test_a_budget_holds_from_the_first_window_on(imu_activity, budget):
    windows = imu_activity.changed({"budget_share": budget}).run(motion_recording(DAY)).windows
    spent = np.cumsum(windows.measurements) / (768 * np.arange(1, len(windows) + 1))
    assert spent.max() <= budget + 1e-9


def test_a_power_budget_holds_and_one_below_every_level_is_refused(imu_activity):
    summary = imu_activity.changed({"budget_uw": 25}).run(motion_recording(DAY)).summary
    assert summary["modelled_energy"]["sensor_uw"] + summary["modelled_energy"]["cpu_uw"] <= 25
    with pytest.raises(SubnyqError, match="below the cheapest level"):
        imu_activity.changed({"budget_uw": 1})


def test_the_goal_changes_on_a_running_monitor(imu_activity):
    monitor = imu_activity.changed({"budget_share": 0.5}).monitor()
    generous = monitor.push(DAY).windows.measurements
    monitor.set_goal(budget_share=0.03)
    frugal = monitor.push(DAY).windows.measurements
    assert frugal.mean() <= 0.03 * 768 < generous.mean()


def test_a_goal_set_before_the_first_push_holds_from_the_first_window(imu_activity):
    monitor = imu_activity.changed({"give_up": 0}).monitor()
    monitor.set_goal(budget_share=0.03)
    assert monitor.push(DAY).windows.measurements[0] <= 0.03 * 768


def test_a_stuck_accelerometer_is_unreadable_beside_a_live_gyroscope(imu_activity):
    samples = motion("stroll")
    samples[:, :3] = samples[0, :3]
    assert imu_activity.run(motion_recording(samples)).verdict == "unreadable"


def test_an_accelerometer_alone_uses_no_gyroscope_level(imu_activity):
    generous, source = imu_activity.changed({"give_up": 0}), motion_recording(DAY, MOTION[:3])
    assert not any("-g" in level for level in generous.run(source).windows.level)
    turning = next(level.name for level in imu_activity.sensor.levels if "-g" in level.name)
    with pytest.raises(SubnyqError, match="needs a channel that is absent"):
        imu_activity.run(source, level=turning)
    with pytest.raises(SubnyqError, match="lacks acc_x"):
        imu_activity.run(motion_recording(DAY, MOTION[3:]))


@pytest.mark.parametrize("fill", [np.nan, 0])
def test_a_gap_or_a_dead_sensor_is_unreadable(imu_activity, fill):
    samples = DAY.copy()
    samples[1280:1920] = fill
    labels = imu_activity.run(motion_recording(samples)).windows.label
    assert np.flatnonzero(labels == "unreadable").tolist() == [10, 11, 12, 13, 14]


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (DAY * [1, 1, 1, 57.3, 57.3, 57.3], "deg/s"),
        (DAY * 16384, "raw counts"),
        (DAY * 9.81, "likely in m/s2"),
        (DAY - DAY[0], "removed"),
    ],
)
def test_a_wrong_unit_is_refused_with_its_likely_cause(imu_activity, samples, cause):
    with pytest.raises(SubnyqError, match=cause):
        imu_activity.run(motion_recording(samples))
    with pytest.raises(SubnyqError, match=cause):
        imu_activity.monitor().push(samples)


def test_the_network_is_small_and_its_work_falls_with_the_burst(imu_activity):
    samples = [burst.samples for burst in imu_activity.sensor.bursts]
    work = imu_activity.costs.multiply_adds[np.argsort(samples)]
    assert (np.diff(work) >= 0).all()
    assert work[0] < min(work[-1] / 3, 50_000)


@pytest.mark.parametrize(
    ("duty", "microamps"),
    [
        (Duty(50, 2.56, 2.56, restarts=False), 290),
        (Duty(12.5, 2.56, 0), 9),
        (Duty(25, 1.28, 0), (14 + 3) / 2),
        (Duty(12.5, 0.96, 0.48), (0.63 * 240 + 0.33 * 9 + 1.6 * 3) / 2.56),
    ],
)
def test_sensor_power_follows_the_datasheet_with_start_up(imu_activity, duty, microamps):
    power = imu_activity.recipe.device.motion.microwatts(duty, 2.56)
    assert power == pytest.approx(1.8 * microamps)


def test_a_device_profile_can_be_replaced(imu_activity, tmp_path):
    profile = tmp_path / "mine.toml"
    profile.write_text(DEFAULT_DEVICE.read_text().replace("volts = 1.8", "volts = 3.6"))
    level, source = imu_activity.sensor.levels[0].name, motion_recording(DAY)
    before, after = (
        model.run(source, level=level).summary["modelled_energy"]["sensor_uw"]
        for model in (imu_activity, imu_activity.changed({}, profile))
    )
    assert after == pytest.approx(2 * before)
    profile.write_text(profile.read_text().replace("volts", "vols"))
    with pytest.raises(SubnyqError, match=r"mine\.toml: .*vols; did you mean volts"):
        imu_activity.changed({}, profile)

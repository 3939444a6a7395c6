"""Gaps cost their own time and nothing else."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same_windows, ecg, motion, motion_recording, recording, write_manifest

import subnyq
from subnyq.io import write_wfdb
from subnyq.io.gaps import LONG_GAP_S, split_gaps
from subnyq.pipeline.tables import Update

AF = ecg()[100 * 256 : 200 * 256]


def gap(seconds):
    return np.full(round(seconds * 256), np.nan, np.float32)


def test_dropped_samples_do_not_break_an_episode_up(ecg_af):
    samples = np.r_[ecg(600, seed=1)]
    samples[:: 20 * 256] = np.nan
    result = ecg_af.run(recording(samples))
    assert result.verdict == "AF"
    assert np.count_nonzero(result.episodes.label == "AF") == 1


@given(st.lists(st.integers(0, 12), max_size=12), st.lists(st.integers(0, 30), max_size=6))
def test_long_gaps_are_found_wherever_the_blocks_are_cut(lengths, cuts):
    parts = [np.full((n, 2), np.nan if at % 2 else at) for at, n in enumerate([1, *lengths])]
    samples = np.concatenate(parts)
    pieces = list(split_gaps(np.split(samples, np.cumsum(cuts, dtype=int)), 8 / LONG_GAP_S))
    filled = [np.full((each, 2), np.nan) if isinstance(each, int) else each for each in pieces]
    np.testing.assert_array_equal(np.concatenate(filled), samples)
    text = "".join("x" if np.isnan(row[0]) else " " for row in samples)
    assert [each for each in pieces if isinstance(each, int)] == [
        len(run) for run in text.split() if len(run) >= 8
    ]


@pytest.mark.parametrize("order", ["AgA", "gA", "Ag", "AgAgA"])
def test_a_long_gap_is_one_row_and_changes_nothing_around_it(ecg_af, tmp_path, order):
    samples = np.concatenate([AF if part == "A" else gap(1500.3) for part in order])
    monitor = ecg_af.monitor()
    live = Update.join([monitor.push(samples), monitor.finish()]).windows
    result = ecg_af.run(recording(samples))
    windows = result.windows
    assert len(windows) < 260 * len(order)
    np.testing.assert_array_equal(windows.start_s[1:], windows.end_s[:-1])
    assert_same_windows(windows[windows.measurements > 0], live[live.measurements > 0])
    ecg_af.encode(recording(samples), tmp_path / "a.snq")
    streamed = ecg_af.run(tmp_path / "a.snq", folder=tmp_path / "out")
    assert_same_windows(streamed.windows, windows)
    np.testing.assert_allclose(streamed.waveform(), result.waveform(), atol=1e-3)


def test_a_long_gap_in_motion_changes_nothing_around_it(imu_activity):
    samples = np.vstack([motion("stroll"), np.full((90_000, 6), np.nan), motion("sprint")])
    level = imu_activity.sensor.levels[2].name
    live = imu_activity.monitor(level=level).push(samples).windows
    windows = imu_activity.run(motion_recording(samples), level=level).windows
    assert len(windows) < 200
    assert_same_windows(windows[windows.measurements > 0], live[live.measurements > 0])


def test_the_output_follows_the_signal_and_a_gap_in_af_is_missed_by_the_second(ecg_af, tmp_path):
    path = write_wfdb(recording(np.r_[AF, gap(86_400), AF]), tmp_path / "day")
    subnyq.run(ecg_af, path, tmp_path / "out", edf=True)
    assert sum(file.stat().st_size for file in tmp_path.glob("out/day/*")) < 600_000
    manifest = write_manifest(tmp_path / "m.csv", [{"path": path, "subject": "s", "label": "AF"}])
    scores = subnyq.evaluate(ecg_af, manifest)
    assert scores["windows"]["confusion"]["AF"]["unreadable"] == 86_400
    assert scores["prd"]["median"] < 8

"""The shipped monitor, on simulated ECG."""

import numpy as np
import pytest
import wfdb
from support import AF_S, ecg, recording

import subnyq
from subnyq.evaluation.metrics import prd
from subnyq.report.demo import AF_S as DEMO_AF_S


def af_episodes(result):
    episodes = result.episodes[result.episodes.label == "AF"]
    return np.column_stack([episodes.start_s, episodes.end_s])


def test_the_demo_finds_its_episode():
    np.testing.assert_allclose(af_episodes(subnyq.demo()), [DEMO_AF_S], atol=5)


@pytest.mark.parametrize("gain", [1, -1, 0.1, -10])
@pytest.mark.parametrize("level", [None, 16, 128])
def test_an_episode_is_found_at_any_level_polarity_and_height(ecg_af, gain, level):
    result = ecg_af.run(recording(ecg() * gain / ecg().max()), level=level)
    np.testing.assert_allclose(af_episodes(result), [AF_S], atol=8)


def test_nine_seconds_are_enough(ecg_af):
    verdicts = [ecg_af.run(recording(ecg()[s * 256 :][: 9 * 256])).verdict for s in (20, 150)]
    assert verdicts == ["non-AF", "AF"]


@pytest.mark.parametrize("kind", ["white noise", "mains hum"])
def test_a_lead_without_a_heartbeat_is_unreadable(ecg_af, kind):
    samples = np.random.default_rng(0).normal(0, 0.05, 256 * 60)
    if kind == "mains hum":
        samples += np.sin(2 * np.pi * 50 / 256 * np.arange(len(samples)))
    assert ecg_af.run(recording(samples)).verdict == "unreadable"


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("length_s", [2, 4])
def test_a_burst_of_noise_on_a_dead_lead_is_not_af(ecg_af, seed, length_s):
    samples = np.zeros(120 * 256)
    samples[50 * 256 :][: length_s * 256] = np.random.default_rng(seed).normal(
        0, 0.3, length_s * 256
    )
    assert set(ecg_af.run(recording(samples)).windows.label) == {"unreadable"}


def test_ten_seconds_without_a_beat_do_not_read_as_healthy(ecg_af):
    samples = ecg().copy()
    samples[40 * 256 : 50 * 256] = np.random.default_rng(0).normal(samples[40 * 256], 0.01, 2560)
    assert set(ecg_af.run(recording(samples)).windows.label[42:48]) == {"unreadable"}


@pytest.mark.parametrize("mains_hz", [50, 60])
def test_an_episode_is_found_under_mains_hum(ecg_af, mains_hz):
    hum = 0.4 * ecg().max() * np.sin(2 * np.pi * mains_hz / 256 * np.arange(len(ecg())))
    np.testing.assert_allclose(af_episodes(ecg_af.run(recording(ecg() + hum))), [AF_S], atol=8)


def test_a_rate_too_low_to_show_a_beat_is_refused(ecg_af):
    with pytest.raises(subnyq.SubnyqError, match=r"20 samples a second.*at least 60"):
        ecg_af.run(recording(ecg(), rate_hz=20))


def test_a_label_is_final_within_thirty_seconds(ecg_af):
    monitor, labelled_s = ecg_af.monitor(), 0
    for now_s, second in enumerate(ecg().reshape(300, 256), 1):
        labelled_s = max([labelled_s, *monitor.push(second).labels.end_s])
        assert now_s - labelled_s < 30


def test_an_episode_comes_back_at_full_quality_from_its_onset(ecg_af):
    result = ecg_af.run(recording(ecg()))
    windows = result.windows
    assert set(windows.level[windows.label == "AF"]) == {"96"}
    assert "96" not in set(windows.level[: AF_S[0] - 5]) | set(windows.level[AF_S[1] + 24 :])
    rebuilt = result.waveform().reshape(300, 256)[windows.reconstructed]
    assert np.median(prd(ecg().reshape(300, 256)[windows.reconstructed], rebuilt)) < 8


def test_doubt_raises_the_level_and_calm_lowers_it(ecg_af):
    samples = ecg().copy()
    samples[50 * 256 : 63 * 256] = np.random.default_rng(0).normal(0, 1, 13 * 256)
    levels = ecg_af.run(recording(samples)).windows.level
    low, high = str(ecg_af.recipe.controller.low), str(ecg_af.recipe.controller.high)
    assert (levels[0], levels[40], levels[290]) == (high, low, low)
    assert high in levels[56:88]


@pytest.mark.parametrize("level", range(5))
def test_a_waveform_agrees_with_its_measurements_and_has_no_seams(ecg_af, level):
    sensor, (name, rows, _) = ecg_af.sensor, ecg_af.sensor.levels[level]
    rebuilt = ecg_af.run(recording(ecg()), level=name, reconstruct="all").waveform()
    measurements = sensor.measure(ecg().reshape(300, 256, 1), level)
    misfit = rebuilt.reshape(300, 256) @ sensor.matrix.T - sensor.dequantise(measurements)
    steps = sensor.steps[measurements.exponents] * sensor.ladder[level, 1]
    assert (np.abs(misfit) <= 0.7 * steps + 1e-4)[:, :rows].all()
    jumps = np.median(np.abs(np.diff(rebuilt - ecg(), append=0)).reshape(300, 256), axis=0)
    assert jumps[255] < 1.4 * np.median(jumps[15:255:16])


@pytest.mark.parametrize(("level", "coarse"), [(32, True), (64, False)])
def test_every_output_marks_a_coarse_stretch(ecg_af, tmp_path, level, coarse):
    result = ecg_af.run(recording(ecg()), level=level, folder=tmp_path)
    np.testing.assert_array_equal(result.windows.coarse, result.windows.reconstructed & coarse)
    assert result.episodes.coarse.any() == (result.summary["coarse_s"] > 0) == coarse
    notes = wfdb.read_annotations(tmp_path / "reconstructed.atr").aux_note
    assert ("coarse" in notes) == coarse
    assert "(AFIB" in notes

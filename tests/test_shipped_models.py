"""Accuracy floors on the real test sides, a little under the figures in docs/results.md."""

import numpy as np
import pytest
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from support import recording

import subnyq
from subnyq.evaluation import load_cases, prd

pytestmark = pytest.mark.usefixtures("real_data")


def test_ecg_af_finds_af_in_handheld_records(ecg_af):
    scores = subnyq.evaluate(ecg_af, "cinc2017", reconstruct="none")
    assert (scores["subjects"], scores["subjects_left_out"]) == (1461, 0)
    assert scores["records"]["f1"] >= 0.835


def test_ecg_af_monitors_new_holter_patients_in_closed_loop(ecg_af):
    scores = subnyq.evaluate(ecg_af, "mitdb")
    assert (scores["recordings"], scores["subjects_left_out"]) == (23, 0)
    assert scores["windows"]["sensitivity"] >= 0.96
    assert scores["windows"]["specificity"] >= 0.992
    assert scores["windows"]["unreadable"] < 0.01
    assert scores["episodes"]["over_30_s_found"] == scores["episodes"]["over_30_s"] > 20
    assert scores["cost"]["bytes_per_s"] <= 21.5
    assert scores["prd"]["median"] <= 2.5
    assert scores["episodes"]["positive_predictivity"] >= 0.8
    assert min(scores["beats"][key] for key in ("sensitivity", "positive_predictivity")) >= 0.997
    pauses, runs = scores["findings"]["pause"], scores["findings"]["ventricular"]
    assert pauses["with_strip"] == pauses["true"] > 20
    assert pauses["false"] + runs["false"] <= 3


def test_ecg_af_tells_early_beats_from_af_on_other_devices(ecg_af):
    assert subnyq.evaluate(ecg_af, "svdb", reconstruct="none")["windows"]["specificity"] >= 0.96
    assert subnyq.evaluate(ecg_af, "chapman", reconstruct="none")["records"]["f1"] >= 0.9


def test_ecg_af_finds_ventricular_runs_and_true_alarms(ecg_af):
    runs = subnyq.evaluate(ecg_af, "vfdb")["findings"]["ventricular"]
    assert runs["with_strip"] == runs["true"] == 8
    assert runs["duration_sensitivity"] >= 0.84
    alarms = subnyq.evaluate(ecg_af, "cinc2015", reconstruct="none")["alarms"].values()
    assert sum(own["true_raised"] for own in alarms) >= 60  # of 78
    assert sum(own["false_raised"] for own in alarms) <= 18  # of 110


@pytest.mark.parametrize(("level", "error", "rate"), [(32, 9.5, 17), (64, 4.4, 38), (128, 2.1, 78)])
def test_ecg_af_rebuilds_new_patients_from_few_bytes(ecg_af, level, error, rate):
    leads = [case.samples(ecg_af.recipe)[: 60 * 256, 0] for case in load_cases("mitdb", "test")]
    results = [ecg_af.run(recording(lead), level=level, reconstruct="all") for lead in leads]
    rebuilt = np.reshape([result.waveform() for result in results], (-1, 256))
    assert np.median(prd(np.reshape(leads, (-1, 256)), rebuilt)) <= error
    assert np.mean([result.summary["bytes"] for result in results]) / 60 <= rate


def invented_spikes(model, path):
    """Count sharp peaks, a fifth of a beat high, where the original has nothing half as sharp."""
    source = subnyq.read(path)
    original = source.samples([0], 256)[: 1800 * 256, 0]
    rebuilt = model.run(source, level=16, reconstruct="all").waveform()[: len(original)]
    true, drawn = (np.abs(each - uniform_filter1d(each, 17)) for each in (original, rebuilt))
    beat = np.median(maximum_filter1d(true, 512))
    is_invented = (drawn > beat / 5) & (drawn > 2 * maximum_filter1d(true, 39))
    return np.count_nonzero(np.diff(maximum_filter1d(is_invented * 1, 39)) > 0)


@pytest.mark.parametrize("record", [231, 232])
def test_the_decoder_draws_no_beat_on_a_t_wave_a_lone_p_wave_or_a_pause(
    ecg_af, former, real_data, record
):
    path = real_data / "mitdb" / f"{record}.hea"
    assert invented_spikes(former, path) > invented_spikes(ecg_af, path) == 0


def test_ecg_af_refuses_to_be_scored_on_its_training_patients(ecg_af, real_data, tmp_path):
    manifest = tmp_path / "seen.csv"
    manifest.write_text(f"path,subject\n{real_data / 'mitdb' / '203.hea'},someone\n")
    with pytest.raises(subnyq.SubnyqError, match="no subject is left"):
        subnyq.evaluate(ecg_af, manifest)


def test_imu_activity_reads_new_people_on_a_tenth_of_the_samples(imu_activity):
    scores = subnyq.evaluate(imu_activity, "motionsense", sweep=False)
    assert (scores["subjects"], scores["subjects_left_out"]) == (6, 0)
    assert scores["windows"]["accuracy"] >= 0.94
    assert scores["cost"]["share_of_samples"] <= 0.1
    assert scores["cost"]["multiply_adds_per_window"] <= 150_000


def test_imu_wrist_reads_new_people_on_a_fifth_of_the_sensors_power(imu_wrist):
    scores = subnyq.evaluate(imu_wrist, "wisdm", sweep=False)
    assert (scores["subjects"], scores["subjects_left_out"]) == (11, 0)
    assert len(scores["windows"]["confusion"]) == 15
    assert imu_wrist.card.validation["chose_no_setting"]
    assert scores["windows"]["accuracy"] >= 0.875
    assert scores["cost"]["modelled_energy"]["sensor_saved"] >= 0.8


def test_tscar_trains_on_mitdb_and_rebuilds_new_patients():
    model = subnyq.train("tscar", "mitdb", settings={"classifier.updates": 300})
    assert subnyq.evaluate(model, "mitdb", reconstruct="all")["prd"]["mean"] < 8.5


def test_tscar_af_finds_and_rebuilds_af_in_new_patients(tscar_af):
    scores = subnyq.evaluate(tscar_af, "mitdb")
    assert (scores["recordings"], scores["subjects_left_out"]) == (23, 0)
    assert scores["windows"]["sensitivity"] + scores["windows"]["specificity"] >= 2 * 0.96
    assert scores["prd"]["mean"] <= 6.5
    assert subnyq.evaluate(tscar_af, "cinc2017", reconstruct="none")["records"]["f1"] >= 0.8

"""The right channel is read, a bad stretch costs only itself, and advice on units works."""

import re

import numpy as np
import pytest
from support import MOTION, ecg, motion

import subnyq
from subnyq import Recording, SubnyqError
from subnyq.io import Channel, choose_lead, write_wfdb

AF = ecg()[100 * 256 : 200 * 256]
RANDOM = np.random.default_rng(0)
HISS = RANDOM.normal(size=len(AF))
DEAD = {
    "flat": 0 * HISS,
    "invalid": np.nan * HISS,
    "quiet": 0.0004 * HISS,
    "flickering": 0.003 * (HISS > 2),
    "noisy": 0.05 * HISS,
    "humming": 200 * np.sin(2 * np.pi * 50 / 256 * np.arange(len(AF))),
}


def leads(**columns):
    samples = np.column_stack(list(columns.values()))
    return Recording.from_array(samples, rate_hz=256, unit="mV", channels=list(columns))


def table(path, header, samples, rate_hz):
    rows = np.column_stack([np.arange(len(samples)) / rate_hz, samples])
    np.savetxt(path, rows, "%.8g", ",", header=f"time (s),{header}", comments="")
    return path


@pytest.mark.parametrize("kind", DEAD)
def test_a_patch_that_falls_off_costs_only_the_time_after(ecg_af, kind):
    result = ecg_af.run(leads(II=np.r_[AF, np.tile(DEAD[kind], 4)]))
    assert result.verdict == "AF"
    assert set(result.windows.label[3:95]) == {"AF"}
    assert np.mean(result.windows.label[110:] == "unreadable") > 0.95


@pytest.mark.parametrize("kind", ["flat", "quiet", "flickering", "noisy"])
def test_a_lead_that_is_dead_throughout_is_unreadable_and_no_wrong_unit(ecg_af, kind):
    assert ecg_af.run(leads(II=DEAD[kind])).verdict == "unreadable"


@pytest.mark.parametrize("kind", DEAD)
def test_a_dead_lead_gives_way_to_a_live_one(ecg_af, kind):
    summary = ecg_af.run(leads(V1=DEAD[kind], II=np.r_[AF[:2560], DEAD[kind][2560:]], I=AF)).summary
    assert (summary["lead"], summary["verdict"]) == ("I", "AF")
    assert "(II) is dead or noise" in summary["notes"][0]


@pytest.mark.parametrize("kind", DEAD)
def test_a_lead_that_dies_late_hides_nothing_that_another_shows(ecg_af, kind):
    whole = ecg()[: 140 * 256]
    summary = ecg_af.run(
        leads(I=whole, II=np.r_[whole[: 100 * 256], DEAD[kind][: 40 * 256]])
    ).summary
    assert (summary["lead"], summary["verdict"]) == ("I", "AF")


@pytest.mark.parametrize("name", ["ECG cal", "EKG Qualität", "II", "ECG status"])
@pytest.mark.parametrize("width", [1, 50])
def test_pulses_are_no_lead_whatever_their_name(name, width):
    pulses = 1.0 * (np.arange(len(AF)) % 256 < width)
    assert choose_lead(leads(**{name: pulses, "ECG raw": AF}), ["II"]) == 1
    with pytest.raises(SubnyqError, match="no channel is named like ECG"):
        choose_lead(leads(**{"ECG status": pulses}), ["II"])


@pytest.mark.parametrize("name", ["MLII", "Lead I", "aVF"])
def test_an_ecg_without_its_unit_is_still_no_ppg(name):
    source = Recording.from_array(AF, rate_hz=256, unit="a.u.", channels=[name])
    with pytest.raises(SubnyqError, match="no channel is named like PPG"):
        choose_lead(source, [], Channel("PPG", "a.u.", 64))


def test_noise_is_unreadable_whatever_its_seed(ecg_af):
    noises = np.random.default_rng(0).normal(0, 0.2, (150, 60 * 256))
    assert {ecg_af.run(leads(II=noise)).verdict for noise in noises} == {"unreadable"}


def test_a_lead_that_was_asked_for_is_read_even_if_dead_and_a_list_is_refused(ecg_af, tmp_path):
    path = write_wfdb(leads(I=AF, II=DEAD["quiet"]), tmp_path / "a")
    assert ecg_af.run(subnyq.read(path, channel="II")).verdict == "unreadable"
    with pytest.raises(SubnyqError, match="picks 2 channels, and the model reads one"):
        ecg_af.run(subnyq.read(path, channel="I,II"))


@pytest.mark.parametrize(
    ("wanted", "names", "chosen"),
    [
        ("ECG", ["ECG_EMG_Status1", "ECG lead off", "ECG HR", "ECG_LL-RA"], 3),
        ("ECG", ["status", "A2"], 1),
        ("ECG", ["ECG dry contact"], 0),
        ("ECG", ["RESP", "Event ECG"], 1),
        ("ECG", ["PLETH"], None),
        ("PPG", ["II", "PLETH"], 1),
        ("PPG", ["II"], None),
        ("PPG", ["II", "RESP", "ABP"], None),
        ("EMG", ["II", "EMG 2"], 1),
        ("EMG", ["II"], None),
        ("heart", ["RESP", "V1"], 1),
    ],
)
def test_a_recipe_gets_only_its_own_kind_of_signal(wanted, names, chosen):
    source, channel = leads(**dict.fromkeys(names, AF)), Channel(wanted, "mV", 256)
    if chosen is None:
        with pytest.raises(SubnyqError, match=f"no channel is named like {wanted}"):
            choose_lead(source, ["II"], channel)
    else:
        assert choose_lead(source, ["II"], channel) == chosen


def follow_the_advice(model, path):
    with pytest.raises(SubnyqError, match="--unit") as refusal:
        model.run(path)
    return model.run(subnyq.read(path, unit=re.search(r"--unit (\S+)\.", str(refusal.value))[1]))


VOLTS = {"V": 1e-3, "mV": 1, "uV": 1e3}


@pytest.mark.parametrize(("said", "true"), [(a, b) for a in VOLTS for b in VOLTS if a != b])
def test_the_unit_that_an_error_names_puts_an_ecg_right(ecg_af, tmp_path, said, true):
    path = table(tmp_path / "a.csv", f"ecg ({said})", AF * VOLTS[true], 256)
    rebuilt = follow_the_advice(ecg_af, path).waveform()
    assert np.nanmax(rebuilt) == pytest.approx(AF.max(), rel=0.1)


MOTION_UNITS = {"g": 1, "m/s2": 9.80665, "mg": 1000, "rad/s": 1, "deg/s": 57.2958}


@pytest.mark.parametrize(
    ("said", "true"),
    [
        ("g rad/s", "m/s2 deg/s"),
        ("m/s2 rad/s", "m/s2 deg/s"),
        ("m/s2 deg/s", "g deg/s"),
        ("m/s2 deg/s", "mg deg/s"),
        ("mg rad/s", "g rad/s"),
        ("g deg/s", "g rad/s"),
    ],
)
def test_the_unit_that_an_error_names_puts_motion_right(imu_activity, tmp_path, said, true):
    header = ",".join(map("{} ({})".format, MOTION, np.repeat(said.split(), 3), strict=True))
    factors = np.repeat([MOTION_UNITS[unit] for unit in true.split()], 3)
    path = table(tmp_path / "a.csv", header, motion("sprint") * factors, 50)
    expected = imu_activity.run(subnyq.read(path, unit=true.split()))
    assert follow_the_advice(imu_activity, path).summary == expected.summary


def test_degrees_read_as_radians_show_even_at_rest(imu_activity):
    lean = 0.02 * np.sin(np.arange(3000) / 25)
    turn = np.gradient(lean) * 50
    samples = np.column_stack([np.sin(lean), np.cos(lean), 0 * lean, 0 * lean, 0 * lean, turn])
    imu_activity.monitor().push(samples)
    with pytest.raises(SubnyqError, match="can't be rad/s"):
        imu_activity.monitor().push(samples * [1, 1, 1, 57.3, 57.3, 57.3])


@pytest.mark.parametrize(
    ("header", "samples"),
    [("ecg (g)", AF), ("ecg (mV)", AF * 20_000), ("ecg (uV)", AF * 9e10)],
    ids=range(3),
)
def test_no_unit_is_advised_where_none_would_help(ecg_af, tmp_path, header, samples):
    with pytest.raises(SubnyqError) as refusal:
        ecg_af.run(table(tmp_path / "a.csv", header, samples, 256))
    assert "--unit" not in str(refusal.value)


def test_a_rate_that_no_such_sensor_has_is_refused(imu_activity, tmp_path):
    header = "acc_x (g),acc_y (g),acc_z (g)"
    with pytest.raises(SubnyqError, match=r"(?s)50,000 samples a second.*if it says ms"):
        subnyq.read(table(tmp_path / "a.csv", header, motion("stroll")[:, :3], 50_000))
    with pytest.raises(SubnyqError, match="50,000 samples a second"):
        imu_activity.monitor(rate_hz=50_000)

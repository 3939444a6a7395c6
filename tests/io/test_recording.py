import json
import math
import subprocess
import sys

import numpy as np
import pytest

from subnyq.errors import SubnyqError
from subnyq.io import Recording, choose_lead


def named(*names):
    return Recording.from_array(np.zeros((9, len(names))), rate_hz=9, unit="mV", channels=names)


@pytest.mark.parametrize(
    ("given", "unit", "value"),
    [
        ("uV", "mV", 1e-3),
        ("\N{MICRO SIGN}V", "mV", 1e-3),
        ("V", "mV", 1e3),
        ("m/s²", "g", 1 / 9.80665),
        ("m/s^2", "g", 1 / 9.80665),
        ("deg/s", "rad/s", math.pi / 180),
        ("mmHg", "mmHg", 1),
    ],
)
def test_known_units_are_converted_and_others_kept(given, unit, value):
    recording = Recording.from_array(np.ones(5), rate_hz=5, unit=given)
    assert recording.channels[0].unit == unit
    np.testing.assert_allclose(recording.samples([0], 5), value, rtol=1e-6)


def test_units_can_be_given_one_a_sensor():
    recording = Recording.from_array(np.ones((5, 6)), rate_hz=5, unit="mg, dps")
    assert [channel.unit for channel in recording.channels] == ["g"] * 3 + ["rad/s"] * 3


def test_the_description_is_json_and_its_means_skip_invalid_samples():
    samples = [[1, np.nan], [np.nan, np.nan], [3, np.nan]]
    recording = Recording.from_array(samples, rate_hz=2, unit="mV", channels=["a", "b"])
    assert json.loads(json.dumps(recording.describe(), allow_nan=False)) == {
        "notes": [],
        "duration_s": 1.5,
        "channels": [
            {"name": "a", "unit": "mV", "rate_hz": 2, "mean": 2},
            {"name": "b", "unit": "mV", "rate_hz": 2, "mean": None},
        ],
    }


def test_blocks_stay_small_even_when_the_rate_rises_steeply():
    recording = Recording.from_array(np.ones(2000), rate_hz=1, unit="mV")
    lengths = [len(block) for block in recording.blocks([0], 1000)]
    assert sum(lengths) == 2_000_000
    assert max(lengths) < 600_000


@pytest.mark.parametrize(
    ("samples", "settings", "message"),
    [
        (np.zeros(0), {}, "no samples"),
        (np.zeros((2, 2, 2)), {}, "shape"),
        (np.zeros((2, 5000)), {}, "samples are rows"),
        (np.zeros(5), {"rate_hz": 0}, "rate"),
        (np.zeros(5), {"channels": ["a", "b"]}, "2 names"),
        (np.zeros((5, 3)), {"unit": ["g", "dps"]}, "--unit"),
    ],
)
def test_an_array_that_makes_no_recording_is_refused(samples, settings, message):
    with pytest.raises(SubnyqError, match=message):
        Recording.from_array(samples, **{"rate_hz": 5, "unit": "mV", **settings})


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (["II", "V5", "MLII"], 2),
        (["ECG I", "ECG Lead II"], 1),
        (["i", "ii", "iii"], 1),
        (["RESP", "V5", "V2"], 1),
        (["PLETH", "ECG1", "ECG2"], 1),
        (["anything"], 0),
    ],
)
def test_the_lead_is_the_first_preferred_else_the_first_ecg_else_the_only_one(names, chosen):
    assert choose_lead(named(*names), ["MLII", "II"]) == chosen


def test_with_no_lead_to_choose_the_error_names_the_option_and_the_channels():
    with pytest.raises(SubnyqError, match=r"--channel .* 0 \(RESP\), 1 \(ABP\)"):
        choose_lead(named("RESP", "ABP"), ["II"])


def test_importing_the_package_loads_no_heavy_library():
    code = "import sys, subnyq.io; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"wfdb", "pandas", "scipy", "numba"} & set(loaded)

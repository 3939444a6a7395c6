"""The example driver, against its register-level mock."""

import re
import subprocess
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from support import GAITS, motion, motion_recording, table

import subnyq
from subnyq.export import toolchain
from subnyq.export.c import Library
from subnyq.methods.motion import levels
from subnyq.methods.motion.sensor import Burst, BurstSensor

EXAMPLE = Path(__file__).parents[2] / "examples" / "lsm6ds3tr-c"
RECIPE = subnyq.read_recipe("imu-activity")
BURSTS = levels.propose(RECIPE, 0)


@pytest.fixture(scope="module")
def read(compile_c, tmp_path_factory):
    """Return each burst's mean current, and its samples as (samples, 6)."""
    folder = tmp_path_factory.mktemp("bursts")
    sources = Path(__file__).with_name("bursts.c"), EXAMPLE / "lsm6ds3tr_c.c", EXAMPLE / "mock.c"
    program = compile_c(folder, f"-I{EXAMPLE}", *sources, "-lm")

    def run(bursts, clock=1, bus_down_s=0, brown_out_s=0, late_s=0):
        numbers = clock, bus_down_s, brown_out_s, late_s, *np.ravel(bursts)
        lines = toolchain.run([program, *map(str, numbers)], folder).splitlines()
        rows = [np.array(line.split(), float) for line in lines]
        return [(row[0], row[1:].reshape(-1, 6)) for row in rows]

    return run


@pytest.mark.parametrize("clock", [0.95, 1, 1.05])
def test_any_burst_after_any_other_falls_on_the_models_ticks(read, clock):
    bursts = [each for pair in product(BURSTS, BURSTS) for each in pair]
    for burst, (_, samples) in zip(bursts, read(bursts, clock), strict=True):
        assert len(samples), burst
        period_ms, first = 20 * burst.stride, burst.samples - burst.gyroscope_samples
        ticks_ms = np.arange(burst.samples)[::-1, None] * period_ms + 100 * np.arange(6)
        # A sample that was taken as the last window was being fetched counts from its end.
        errors = ((samples - ticks_ms + 1280) % 2560 - 1280) / period_ms
        assert not samples[:first, 3:].any()
        errors[:first, 3:] = np.nan
        # A sample or two may stand in where a sensor has just started.
        assert np.nanmax(np.abs(errors)) < 4.2, burst
        assert -0.6 < np.nanmedian(errors) < 1.6, burst


def test_26_hz_does_not_drift_from_the_models_25(read):
    ((_, samples),) = read([Burst(2, 60, 0)])
    assert np.polyfit(np.arange(60), samples[:, 0], 1)[0] == pytest.approx(-40, rel=0.01)


@pytest.mark.parametrize("burst", BURSTS, ids=str)
def test_the_sensor_draws_what_the_energy_model_says(read, burst):
    duty = BurstSensor(RECIPE.signal, [burst]).duty(0)
    modelled_ua = RECIPE.device.sensor_microwatts(duty, 2.56) / 1.8
    drawn_ua = np.mean([current for current, _ in read([burst] * 5)[1:]])
    assert drawn_ua == pytest.approx(modelled_ua, rel=0.1)


@pytest.mark.parametrize("fault", ["bus_down_s", "brown_out_s"])
@pytest.mark.parametrize("burst", [Burst(4, 32, 0), Burst(4, 32, 32), Burst(2, 36, 12)], ids=str)
@pytest.mark.parametrize("time_s", [4.3, 4.7, 5.1])
def test_a_fault_gives_no_wrong_sample_and_passes(read, fault, burst, time_s):
    sound, faulty = read([burst] * 6), read([burst] * 6, **{fault: time_s})
    for (_, expected), (_, samples) in zip(sound, faulty, strict=True):
        assert not len(samples) or np.abs(samples - expected).max() < 4 * 20 * burst.stride
    assert len(faulty[-1][1])
    assert faulty[-1][0] == pytest.approx(sound[-1][0], rel=0.05)


def test_a_late_call_makes_up_no_rotation(read):
    sizes = [len(samples) for _, samples in read([Burst(4, 25, 0), Burst(4, 25, 12)], late_s=2.2)]
    assert sizes[1] == 0


def test_the_guides_simulation_labels_as_python_does(imu_activity, compile_c, tmp_path):
    assert re.search("export .* --name activity", (EXAMPLE / "README.md").read_text())
    library = Library(imu_activity, "activity")
    library.write(tmp_path)
    sources = *library.sources, *EXAMPLE.glob("*.c")
    samples = np.vstack([*(motion(gait, 64, rate_hz=400) for gait in list(GAITS)[1:]), table(1024)])
    done = subprocess.run(
        [compile_c(tmp_path, "-I.", *sources, "-lm"), "400"],
        input=samples.tobytes(),
        capture_output=True,
        check=True,
    )
    called = [line.split()[1] for line in done.stdout.decode().splitlines()[:-1]]
    expected = imu_activity.run(motion_recording(samples[7::8])).windows.label
    assert np.mean(expected == called) > 0.85
    assert called[-1] == "unknown"

"""Both coders, behind the sensors that use them."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ecg, hostile_counts

from subnyq.link.frames import WHOLE
from subnyq.pipeline.recipe import read_recipe
from subnyq.pipeline.stages import DEAD, MISSING, Measurements

SENSORS = {
    "predicted": {},
    "finest": {"sensor.fineness": 64, "sensor.steps": [128, 16, 2, 1, 1], "signal.window": 1024},
    "nested": {"sensor.kind": "nested-sums", "controller.refine_to": 128},
}


@cache
def measured(name, hostile):
    recipe = read_recipe("ecg-af").changed(SENSORS[name])
    sensor, window = recipe.sensor.build(recipe.signal, {}), recipe.signal.window
    samples = (hostile_counts(window, 64) / 1000 if hostile else ecg()).astype(np.float32)
    return sensor, sensor.measure(samples[: 64 * window].reshape(64, window, 1), 0)


def at_level(sensor, values, exponents, level):
    levels = np.where(exponents == DEAD, MISSING, level).astype(np.int32)
    return sensor.dequantise(Measurements(values, exponents, levels))


def send(sensor, windows, values, exponents, base, level):
    payload, count = sensor.coder.encode(windows.values, windows.exponents, base, level, 10**5)
    assert count == len(windows)
    assert sensor.coder.decode(payload, values, exponents, base, level)
    return len(payload)


@pytest.mark.parametrize("name", SENSORS)
@given(
    hostile=st.booleans(), first=st.integers(0, 63), levels=st.sets(st.integers(0, 3), min_size=1)
)
def test_each_refinement_gives_its_level_exactly(name, hostile, first, levels):
    sensor, windows = measured(name, hostile)
    windows, top = windows[first : first + 9], len(sensor.levels) - 1
    values, exponents, base = np.zeros_like(windows.values), np.zeros_like(windows.exponents), WHOLE
    for level in sorted(levels | {top}):
        send(sensor, windows, values, exponents, base, level)
        np.testing.assert_array_equal(
            at_level(sensor, values, exponents, level),
            at_level(sensor, windows.values, windows.exponents, level),
        )
        base = level


def test_refinement_repeats_nothing():
    sensor, windows = measured("predicted", False)
    held = np.zeros_like(windows.values), np.zeros_like(windows.exponents)
    in_steps = sum(send(sensor, windows, *held, level - 1, level) for level in range(5))
    assert in_steps < 1.05 * send(sensor, windows, *held, WHOLE, 4)


@pytest.mark.parametrize("name", SENSORS)
@given(hostile=st.booleans(), first=st.integers(0, 63), room=st.integers(1, 600))
def test_a_payload_overflows_only_with_one_window(name, hostile, first, room):
    sensor, windows = measured(name, hostile)
    rest, top = windows[first:], len(sensor.levels) - 1
    payload, count = sensor.coder.encode(rest.values, rest.exponents, WHOLE, top, room)
    assert len(payload) <= (room if count > 1 else sensor.coder.longest)


@pytest.mark.parametrize("name", SENSORS)
@pytest.mark.parametrize("base", [WHOLE, 0])
def test_random_payloads_are_nearly_all_rejected_and_harm_nothing(name, base):
    (sensor, windows), random, taken = measured(name, False), np.random.default_rng(0), 0
    for size in random.integers(0, 300, 2000):
        values, exponents = windows.values[:5].copy(), windows.exponents[:5].copy()
        payload = random.bytes(size) if size % 7 else bytes([random.choice([0, 255])]) * size
        taken += sensor.coder.decode(payload, values[1:4], exponents[1:4], base, 1)
        np.testing.assert_array_equal(values[[0, 4]], windows.values[[0, 4]])
        assert 0 <= exponents.min() <= exponents.max() <= DEAD
    assert taken < 60

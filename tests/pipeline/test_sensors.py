import numpy as np
import pytest
import pywt
from hypothesis import given
from hypothesis import strategies as st
from support import ecg

from subnyq.pipeline.measurements import FULL_SCALE


@pytest.fixture(scope="module", params=["tscar", "former"])
def sensor(request):
    return request.getfixturevalue(request.param).sensor


def windows_for(sensor, gain=1.0, offset=0.0):
    length = sensor.signal.window
    return (ecg()[: 20 * length] * gain + offset).reshape(20, length, 1).astype(np.float32)


@given(gain=st.floats(0.1, 10), offset=st.floats(-300, 300))
def test_measurements_are_the_matrix_product_to_within_half_a_step(sensor, gain, offset):
    windows = windows_for(sensor, gain, offset)
    measurements = sensor.measure(windows, len(sensor.levels) - 1)
    counts = np.rint(windows[..., 0] * np.float32(1000)).astype(float)
    steps = np.rint(sensor.steps[measurements.exponents] * 1000.0)
    assert (np.abs(measurements.values * steps - counts @ sensor.matrix.T) <= steps / 2).all()


def test_rows_are_sums_and_differences_only(sensor):
    assert set(np.unique(sensor.matrix)) <= {-1, 0, 1}


def test_the_offset_comes_from_the_measurements_alone(sensor):
    windows = windows_for(sensor, offset=5)
    _, means = sensor.centre(sensor.measure(windows, 0))
    np.testing.assert_allclose(means, windows.mean(axis=(1, 2)), atol=0.003)


def test_full_scale_input_does_not_overflow(sensor):
    windows = np.full((1, sensor.signal.window, 1), (FULL_SCALE - 1) / 1000, np.float32)
    windows[0, ::2] -= 1
    measurements = sensor.measure(windows, 0)
    assert measurements.readable.all()
    assert sensor.centre(measurements)[1][0] == pytest.approx(windows.mean(), rel=1e-4)


@pytest.mark.parametrize("fault", [np.nan, np.inf, 1e9])
def test_one_invalid_sample_spoils_its_window_only(sensor, fault):
    windows = windows_for(sensor)
    windows[3, 17] = fault
    assert np.flatnonzero(~sensor.measure(windows, 0).readable).tolist() == [3]


def test_flat_and_barely_flickering_windows_are_dead(sensor):
    windows = windows_for(sensor)
    windows[2] = 1.5
    windows[5, 10:-10] = -0.2
    windows[7, :, 0] = 0.005 * (np.arange(sensor.signal.window) % 2)
    assert np.flatnonzero(~sensor.measure(windows, 0).readable).tolist() == [2, 5, 7]


def test_a_finer_level_of_nested_sums_is_the_coarser_one_plus_more_rows(former):
    sensor = former.sensor
    windows = windows_for(sensor)
    finest = sensor.dequantise(sensor.measure(windows, 3))
    for level, (_, rows, _) in enumerate(sensor.levels):
        own = sensor.dequantise(sensor.measure(windows, level))
        np.testing.assert_array_equal(own[:, :rows], finest[:, :rows])
        assert not own[:, rows:].any()


@pytest.mark.parametrize("name", ["former", "ecg_af"])
@pytest.mark.parametrize("level", range(4))
def test_the_coarse_estimate_gives_back_its_measurements(request, name, level):
    sensor = request.getfixturevalue(name).sensor
    measurements = sensor.measure(windows_for(sensor), level)
    rows = sensor.levels[level].rows
    again = sensor.estimate(measurements, 256) @ sensor.matrix[:rows].T
    np.testing.assert_allclose(again, sensor.dequantise(measurements)[:, :rows], atol=1e-4)


def test_predicted_sums_are_the_2_10_wavelet_away_from_a_window_s_ends(ecg_af):
    taps = np.array(pywt.Wavelet("rbio1.5").dec_hi) * np.sqrt(2)
    np.testing.assert_allclose(np.trim_zeros(ecg_af.sensor.matrix[200]), taps[::-1], atol=1e-6)


@given(gain=st.floats(0.1, 10), offset=st.floats(-300, 300), level=st.integers(2, 4))
def test_a_signal_lies_within_the_steps_of_its_predicted_sums(ecg_af, gain, offset, level):
    windows = windows_for(ecg_af.sensor, gain, offset)
    measurements = ecg_af.sensor.measure(windows, level)
    moved = ecg_af.sensor.reconcile(windows[..., 0], measurements) - windows[..., 0]
    assert np.abs(moved).max() < 0.002
    shifted = np.roll(windows[..., 0], 20, axis=1)
    assert np.abs(ecg_af.sensor.reconcile(shifted, measurements) - shifted).max() > 0.1 * gain


@pytest.mark.parametrize("levels", [[16, 32], [8, 32, 128], [64]])
def test_a_level_s_name_gives_its_quality_whatever_the_others_are(ecg_af, levels):
    settings = ecg_af.recipe.sensor.model_copy(update={"levels": levels})
    sensor, windows = settings.build(ecg_af.recipe.signal, {}), windows_for(ecg_af.sensor)
    errors = [
        np.std(
            own.estimate(own.measure(windows, own.find_level(levels[-1])), 256) - windows[..., 0]
        )
        for own in (sensor, ecg_af.sensor)
    ]
    assert errors[0] == pytest.approx(errors[1], rel=0.25)


@pytest.mark.parametrize(("name", "bits"), [("former", 15), ("ecg_af", 7)])
def test_kept_rows_fit_their_type_even_for_a_lone_spike(request, name, bits):
    sensor = request.getfixturevalue(name).sensor
    windows = windows_for(sensor, gain=0.1)
    windows[:, 100] = 2000
    assert np.abs(sensor.measure(windows, 3).values[:, 16:]).max() < 2**bits

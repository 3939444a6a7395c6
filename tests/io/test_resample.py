import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from subnyq.errors import SubnyqError
from subnyq.io import Resampler

RATES = [(360, 256), (128, 256), (1000, 256), (130.02, 256), (50, 12.5), (256, 256), (math.pi, 7)]
rate_pairs = pytest.mark.parametrize(("from_hz", "to_hz"), RATES)


def resample(samples, from_hz, to_hz, cuts=()):
    samples = np.asarray(samples, np.float32).reshape(len(samples), -1)
    resampler = Resampler(from_hz, to_hz, samples.shape[1])
    parts = [resampler.push(part) for part in np.split(samples, sorted(cuts))]
    return np.concatenate([*parts, resampler.finish()])


def tone(frequency_hz, rate_hz, length):
    return np.sin(math.tau * frequency_hz * np.arange(length) / rate_hz)


@given(
    st.sampled_from(RATES),
    st.lists(st.integers(0, 700), max_size=30),
    st.lists(st.integers(0, 699), max_size=4),
)
def test_the_output_is_bit_identical_however_the_input_is_cut(rates, cuts, invalid):
    samples = np.random.default_rng(0).normal(size=(700, 2))
    samples[invalid, 0] = np.nan
    np.testing.assert_array_equal(resample(samples, *rates, cuts), resample(samples, *rates))


@given(st.sampled_from(RATES[:-1]), st.integers(1, 300))
def test_the_output_covers_the_time_of_the_input_and_no_more(rates, length):
    from_hz, to_hz = (Fraction(str(rate)) for rate in rates)
    output = resample(np.ones(length), *rates)
    assert len(output) == math.ceil(length * to_hz / from_hz)
    assert np.all(output == 1)


def test_equal_rates_pass_samples_through_untouched():
    samples = np.random.default_rng(0).normal(size=(99, 3)).astype(np.float32)
    np.testing.assert_array_equal(Resampler(256, 256, 3).push(samples), samples)


@rate_pairs
@pytest.mark.parametrize("share_of_nyquist", [0.05, 0.8])
def test_a_tone_keeps_its_height_and_its_timing(from_hz, to_hz, share_of_nyquist):
    frequency_hz = share_of_nyquist * min(from_hz, to_hz) / 2
    output = resample(tone(frequency_hz, from_hz, 20_000), from_hz, to_hz)[:, 0]
    error = output - tone(frequency_hz, to_hz, len(output))
    assert np.abs(error[100:-100]).max() < 2e-3


@pytest.mark.parametrize("frequency_hz", [137, 150, 179])
def test_a_tone_above_the_new_nyquist_rate_is_removed(frequency_hz):
    assert np.abs(resample(tone(frequency_hz, 360, 3600), 360, 256)[50:-50]).max() < 1e-3


@rate_pairs
def test_a_large_offset_adds_no_ripple(from_hz, to_hz):
    samples = 0.1 * np.random.default_rng(0).normal(size=2000)
    shifted = resample(samples + 300, from_hz, to_hz) - 300
    np.testing.assert_allclose(shifted, resample(samples, from_hz, to_hz), atol=1e-4)


@pytest.mark.parametrize("from_hz", [128, 256, 360, 1000])
def test_a_gap_keeps_its_edges_and_the_levels_beside_it_do_not_mix(from_hz):
    levels = [300, np.nan, -5]
    output = resample(np.repeat(levels, from_hz), from_hz, 256)
    np.testing.assert_array_equal(output[:, 0], np.repeat(levels, 256))


@given(st.sampled_from(RATES), st.integers(0, 199), st.sampled_from([np.nan, np.inf]))
def test_one_invalid_sample_neither_vanishes_nor_spreads(rates, position, value):
    samples = np.zeros(200)
    samples[position] = value
    output = resample(samples, *rates)
    assert 1 <= np.isnan(output).sum() <= math.ceil(rates[1] / rates[0]) + 1
    assert not np.isinf(output).any()


@pytest.mark.parametrize("rate_hz", [0, -1, math.nan, math.inf])
def test_an_impossible_rate_is_refused(rate_hz):
    with pytest.raises(SubnyqError, match="rate"):
        Resampler(rate_hz, 256, 1)


def test_samples_of_the_wrong_shape_are_refused():
    with pytest.raises(SubnyqError, match=r"\(n, 2\)"):
        Resampler(360, 256, 2).push(np.zeros((2, 100)))

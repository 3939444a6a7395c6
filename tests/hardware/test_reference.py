import re

import numpy as np
import pytest
from support import ecg

from subnyq.errors import SubnyqError
from subnyq.evaluation.metrics import prd
from subnyq.hardware import Host, compile_model, run_reference
from subnyq.hardware.reference import worst_cycles
from subnyq.hardware.stimuli import extreme_inputs
from subnyq.results.model import Model

EXACT = {"classifier_deadband": 0, "decoder_deadband": 0}


@pytest.fixture(scope="module")
def windows():
    return ecg(rate_hz=512).reshape(-1, 512)[::5].copy()


def in_float(model, windows):
    measurements = model.sensor.measure(windows[..., None], 0)
    probabilities, codes, *_ = model.classifier.classify(measurements)
    return probabilities.argmax(axis=1), model.decoder.decode(measurements, codes)


def in_fixed_point(model, windows, **options):
    program = compile_model(model, **{"reconstruct": "all"} | options)
    host = Host(model, program.design, windows)
    outcome = run_reference(program, host.inputs)
    return outcome, host.waveforms(outcome.coefficients)


@pytest.mark.parametrize("settings", [{}, {"decoder.warm_start": False, "decoder.steps": 70}])
def test_with_wide_words_and_no_deadband_the_reference_is_the_float_model(tscar, windows, settings):
    model = tscar.changed(settings)
    labels, expected = in_float(model, windows)
    outcome, waveforms = in_fixed_point(model, windows, coefficient_bits=24, **EXACT)
    assert set(labels) == {0, 1}
    np.testing.assert_array_equal(outcome.labels, labels)
    assert prd(expected, waveforms).max() < 0.05  # 0.01 to 0.022, by how the training rounded


def test_the_default_deadbands_save_cycles_and_keep_the_waveform(tscar, windows):
    _, expected = in_float(tscar, windows)
    outcome, waveforms = in_fixed_point(tscar, windows)
    exact, _ = in_fixed_point(tscar, windows, **EXACT)
    assert prd(windows, waveforms).mean() < prd(windows, expected).mean() + 0.2
    assert outcome.cycles.mean() < 0.75 * exact.cycles.mean()


def test_only_flagged_windows_are_reconstructed(tscar, windows):
    outcome, _ = in_fixed_point(tscar, windows, reconstruct="flagged")
    called_af = outcome.labels == tscar.classes.index("AF")
    np.testing.assert_array_equal(outcome.coefficients.any(axis=1), called_af)
    np.testing.assert_array_equal(outcome.cycles > outcome.label_cycles, called_af)


def test_full_scale_inputs_come_close_to_the_bound_on_cycles_but_keep_within_it(tscar):
    program = compile_model(tscar, reconstruct="all", **EXACT)
    outcome = run_reference(program, extreme_inputs(program.design))
    slowest = np.array([outcome.label_cycles.max(), outcome.cycles.max()])
    shares = slowest / worst_cycles(program)
    assert ((shares > 0.8) & (shares <= 1)).all()


def test_a_model_that_does_not_fit_is_refused_with_the_smallest_width_that_does(tscar):
    decoder = dict(tscar.weights["decoder"])
    decoder["transform"] = decoder["transform"] * (20 / np.abs(decoder["transform"]).max())
    large = Model(tscar.recipe, tscar.classes, {**tscar.weights, "decoder": decoder}, tscar.card)
    with pytest.raises(SubnyqError, match=r"transform reaches 20.*19 bits \(1\+3\+15\)") as refusal:
        compile_model(large)
    advice = dict(re.findall(r"hardware\.(\w+)=(\d+)", str(refusal.value)))
    assert str(compile_model(large, **advice).design.coefficient) == "21 bits (1+5+15)"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"multiplier": 4}, "hardware.multiplier=4: unknown key; choose from multipliers, "),
        ({"multipliers": 0}, "hardware.multipliers=0: .* greater than or equal to 1"),
        ({"model": 1}, "hardware.model=1: unknown key"),
        ({"data_bits": "wide"}, "hardware.data_bits=wide: .* integer"),
        ({"coefficient_bits": 4}, "coefficient_bits = 4 leaves no fraction .* at least 5"),
    ],
)
def test_a_bad_option_is_named_with_what_is_allowed(tscar, options, message):
    with pytest.raises(SubnyqError, match=message):
        compile_model(tscar, **options)


def test_the_host_refuses_what_cannot_be_the_engines_words(tscar, windows):
    host = Host(tscar, compile_model(tscar).design, windows)
    with pytest.raises(SubnyqError, match=r"coefficients must .* \(60, 150\), not int64 of shape"):
        host.waveforms(np.zeros((1, 150), np.int64))
    with pytest.raises(SubnyqError, match=r"codes must be the engine's signed integer words"):
        host.flag(np.zeros((60, 32)))

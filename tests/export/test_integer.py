import pickle

import numpy as np
import onnx
import pytest
from support import GAITS, assert_same_windows, ecg, motion, motion_recording, recording

import subnyq
from subnyq.evaluation.cases import load_cases
from subnyq.evaluation.evaluate import score
from subnyq.integer.arithmetic import CERTAIN, halve
from subnyq.integer.layers import Dense, Timing
from subnyq.integer.model import IntegerModel, score_int8
from subnyq.integer.quantiser import quantise

MOTION_TIMINGS = {"signal": Timing(0, 1), "summary": Timing(), "memory": Timing()}


def test_halving_is_close_to_the_power_of_two():
    times = np.arange(0, 20 << 16, 97)
    np.testing.assert_allclose(halve(times), CERTAIN * 2 ** (-times / 2**16), atol=7)


def assert_close(model, source, level):
    real, integer = (
        each.run(source, level=level, reconstruct="none").windows
        for each in (model, IntegerModel(model))
    )
    assert np.mean(real.label == integer.label) > 0.95
    assert np.abs(real.confidence - integer.confidence).mean() < 0.02


@pytest.mark.parametrize("level", [16, 64])
def test_the_int8_rhythm_classifier_follows_the_float_one(ecg_af, level):
    samples = ecg().copy()
    samples[150 * 256 : 153 * 256] = np.nan
    assert_close(ecg_af, recording(samples), level)


@pytest.mark.parametrize("level", [0, -1])
def test_the_int8_motion_classifier_follows_the_float_one(imu_activity, level):
    source = motion_recording(np.vstack([motion(gait, 80) for gait in GAITS]))
    assert_close(imu_activity, source, imu_activity.sensor.levels[level].name)


def test_int8_is_within_half_a_point_on_new_people(imu_activity, real_data):
    cases = load_cases("motionsense", "test")
    real, integer = score(imu_activity, cases), score_int8(imu_activity, cases)
    assert integer["windows"]["accuracy"] == pytest.approx(real["windows"]["accuracy"], abs=0.005)


def test_an_integer_model_stays_one_when_changed_or_pickled(imu_activity):
    source, goal = motion_recording(np.vstack([motion(gait) for gait in GAITS])), {"give_up": 3}
    integer, expected = IntegerModel(imu_activity), IntegerModel(imu_activity.changed(goal))
    for model in (integer.changed(goal), pickle.loads(pickle.dumps(expected))):
        assert_same_windows(model.run(source).windows, expected.run(source).windows)
    real = imu_activity.changed(goal).run(source).windows
    assert not np.array_equal(real.confidence, expected.run(source).windows.confidence)


def changed_network(model, change):
    graph = onnx.load_from_string(model.weights["classifier"]["network.onnx"].tobytes())
    change(graph.graph)
    return np.frombuffer(graph.SerializeToString(), np.uint8)


def test_an_unknown_operator_is_named(imu_activity):
    def change(graph):
        next(node for node in graph.node if node.op_type == "Relu").op_type = "Tanh"

    with pytest.raises(subnyq.SubnyqError, match="Tanh operator at relu "):
        quantise(changed_network(imu_activity, change), MOTION_TIMINGS)


def scaled(name, factor):
    def change(graph):
        tensor = next(each for each in graph.initializer if each.name == name)
        array = onnx.numpy_helper.to_array(tensor) * np.float32(factor)
        tensor.CopyFrom(onnx.numpy_helper.from_array(array, name))

    return change


def test_no_input_overflows_a_sum_even_where_a_bias_dwarfs_its_weights(imu_activity):
    stored = changed_network(imu_activity, scaled("mix.weight", 1e-12))
    layers = quantise(stored, MOTION_TIMINGS, {"memory": (-1, 1)}).layers
    dense = [layer for layer in layers if isinstance(layer, Dense)]
    worst = [(np.abs(each.biases) + 128 * np.abs(each.weights).sum(axis=1)).max() for each in dense]
    assert 2**28 < max(worst) < 2**31
    assert max(np.abs(layer.weights).max() for layer in dense) == 127


def test_a_layer_that_fits_no_scale_is_named(imu_activity):
    with pytest.raises(subnyq.SubnyqError, match="the layer relu_1 is out of range"):
        quantise(changed_network(imu_activity, scaled("mix.weight", 1e6)), MOTION_TIMINGS)

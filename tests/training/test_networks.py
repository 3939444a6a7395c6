import json

import numpy as np
import pytest
from support import ecg, recording

import subnyq
from subnyq.evaluation.metrics import prd

onnx = pytest.importorskip("onnx", reason="training networks needs the train extra")
pytest.importorskip("torch", reason="training networks needs the train extra")

SMALL = {
    "classifier.width": 24,
    # Rounding differs between processors and acts like another seed. After 200 updates the
    # accuracy still depends on it.
    "classifier.updates": 600,
    "classifier.learning_rate": 0.01,
    "decoder.width": 16,
    "decoder.updates": 100,
}


@pytest.fixture(scope="module")
def trained(patients):
    return subnyq.train("ecg-af", patients, settings=SMALL)


def test_the_classifier_learns_af_that_carries_over_to_new_patients(trained, patients):
    assert subnyq.evaluate(trained, patients)["windows"]["accuracy"] > 0.85


def test_the_decoder_improves_on_the_coarse_estimate(trained):
    windows = ecg().reshape(300, 256)
    estimate = trained.sensor.estimate(trained.sensor.measure(windows[..., None], 2), 256)
    rebuilt = trained.run(recording(ecg()), level=64, reconstruct="all").waveform()
    assert prd(windows, rebuilt.reshape(300, 256)).mean() < 0.8 * prd(windows, estimate).mean()


def test_a_network_stores_the_range_of_every_activation(trained):
    graph = onnx.load_from_string(trained.weights["classifier"]["network.onnx"].tobytes())
    ranges = json.loads({entry.key: entry.value for entry in graph.metadata_props}["ranges"])
    after_relu = [ranges[node.output[0]] for node in graph.graph.node if node.op_type == "Relu"]
    assert len(after_relu) == 12
    assert all(low == 0 < high for low, high in after_relu)


def test_one_seed_gives_one_network(patients):
    tiny = SMALL | {"classifier.updates": 3, "decoder.updates": 3}
    first, second = (subnyq.train("ecg-af", patients, settings=tiny) for _ in range(2))
    assert first.key == second.key


def test_calibration_undoes_overconfidence():
    from subnyq.training.calibration import fit_calibration

    random = np.random.default_rng(0)
    logits = random.normal(size=(20_000, 3))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    gain, *biases = fit_calibration(4 * logits + [2, 0, 0], labels)
    assert (gain, biases[0] - biases[1]) == pytest.approx((0.25, -0.5), abs=0.03)

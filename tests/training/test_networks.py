import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import ecg, recording

import subnyq
from subnyq.evaluation.metrics import prd
from subnyq.methods.rhythm.classifier import LAG
from subnyq.methods.rhythm.inputs import PREPARE_REACH, STEPS_PER_WINDOW, prepare
from subnyq.pipeline.stages.network import Network

onnx = pytest.importorskip("onnx", reason="training networks needs the train extra")
pytest.importorskip("torch", reason="training networks needs the train extra")

SMALL = {
    "classifier.width": 24,
    # Rounding differs between processors and acts like another seed. After 200 updates the
    # accuracy still depends on it.
    "classifier.updates": 500,
    "classifier.learning_rate": 0.01,
    "decoder.width": 16,
    "decoder.updates": 200,
    "decoder.learning_rate": 0.01,
}


@pytest.fixture(scope="module")
def trained(patients):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("subnyq.methods.rhythm.fit.BATCH", 12)  # drawing strips takes the time
        return subnyq.train("ecg-af", patients, settings=SMALL)


def test_the_classifier_learns_af_that_carries_over_to_new_patients(trained, patients):
    assert subnyq.evaluate(trained, patients)["windows"]["accuracy"] > 0.85


def test_the_decoder_improves_on_the_coarse_estimate(trained):
    windows = ecg().reshape(300, 256)
    estimate = trained.sensor.estimate(trained.sensor.measure(windows[..., None], 0), 256)
    rebuilt = trained.run(recording(ecg()), level=16, reconstruct="all").waveform()
    assert prd(windows, rebuilt.reshape(300, 256)).mean() < 0.85 * prd(windows, estimate).mean()


def test_a_network_stores_the_range_of_every_activation(trained):
    graph = onnx.load_from_string(trained.weights["classifier"]["network.onnx"].tobytes())
    ranges = json.loads({entry.key: entry.value for entry in graph.metadata_props}["ranges"])
    after_relu = [ranges[node.output[0]] for node in graph.graph.node if node.op_type == "Relu"]
    assert len(after_relu) == 14
    assert all(low == 0 < high for low, high in after_relu)


def test_a_new_rhythm_network_streams_as_it_runs_whole_and_lowers_to_int8(trained):
    measurements = trained.sensor.measure(ecg().reshape(-1, 256, 1), 1)
    signal, _ = prepare(trained.sensor, measurements, trained.recipe.classifier.cells)
    edge = PREPARE_REACH * STEPS_PER_WINDOW
    whole = Network(trained.weights["classifier"]["network.onnx"])(
        signal=signal[edge:-edge].T[None, :, None],
        readable=measurements.readable[None, None, None, LAG:-LAG].astype(np.float32),
    )
    np.testing.assert_allclose(trained.classifier.logits(measurements), whole[0, :, 0].T, atol=1e-3)
    assert trained.card.validation["int8"]["windows"]["accuracy"] == pytest.approx(
        trained.card.validation["windows"]["accuracy"], abs=0.1
    )


def test_a_model_file_holds_no_path_or_stack_trace(trained, patients, tmp_path):
    trained.save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    for private in (Path(subnyq.__file__).parent, patients.parent, sys.prefix, "stack_trace"):
        assert str(private).encode() not in content


def test_one_seed_gives_one_network(trained, patients, monkeypatch):
    learned = []
    for method, stage in (("rhythm", "classifier"), ("residual", "decoder")):

        def keep(network, *_, stage=stage):  # exporting would take most of the time
            learned.append(np.concatenate([each.ravel() for each in network.state_dict().values()]))
            return trained.weights[stage]["network.onnx"]

        monkeypatch.setattr(f"subnyq.methods.{method}.fit.export_onnx", keep)
    tiny = SMALL | {"classifier.updates": 3, "decoder.updates": 3}
    first, second = (subnyq.train("ecg-af", patients, settings=tiny) for _ in range(2))
    assert first.key == second.key
    np.testing.assert_equal(learned[:2], learned[2:])


def test_calibration_undoes_overconfidence():
    from subnyq.training.calibration import fit_calibration

    random = np.random.default_rng(0)
    logits = random.normal(size=(20_000, 3))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    gain, *biases = fit_calibration(4 * logits + [2, 0, 0], labels)
    assert (gain, biases[0] - biases[1]) == pytest.approx((0.25, -0.5), abs=0.03)


def test_compiled_work_leaves_the_users_limit_on_threads_alone():
    code = (
        "import torch; from subnyq.threads import in_threads; torch.get_num_threads(); "
        "in_threads(id, 8, 1e12, 1); print(torch.get_num_threads())"
    )
    limits = os.environ | {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "2"}
    done = subprocess.run([sys.executable, "-c", code], env=limits, capture_output=True, text=True)
    assert done.stdout == "1\n", done.stderr

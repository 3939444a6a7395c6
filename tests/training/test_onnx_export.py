"""Exported graphs against their PyTorch networks, through everything that reads a graph."""

import getpass
import logging
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import subnyq
from subnyq.integer.layers import Timing
from subnyq.integer.quantiser import quantise
from subnyq.methods.motion.settings import MotionSettings
from subnyq.pipeline.stages.network import Network

torch = pytest.importorskip("torch", reason="training networks needs the train extra")

from subnyq.methods.motion.network import MotionNetwork  # noqa: E402
from subnyq.training.onnx_export import export_onnx  # noqa: E402


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


@pytest.fixture(scope="module")
def motion():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = MotionNetwork(6, 3, MotionSettings(kind="motion")).eval()
    # The shortest burst leaves one step after the first convolution, which must not be fixed.
    inputs = {"signal": normal(8, 9, 1, 4), "summary": normal(8, 9, 1, 1)}
    return network, export_onnx(network, [inputs | {"memory": normal(8, 32, 1, 1)}])


@pytest.mark.parametrize("samples", [4, 12])
def test_the_stored_motion_network_is_the_one_that_was_trained(motion, samples):
    network, graph = motion
    signal, summary = normal(6, 9, samples), normal(6, 9)
    order = np.array([4, 0, 3, 1, 5, 2])
    groups = [(signal[rows], summary[rows]) for rows in (order[:2], order[2:])]
    with torch.no_grad():
        trained = network.unroll(groups, order, runs=2).reshape(2, 3, 3).numpy()
    stored, memory = Network(graph), np.zeros((2, 32, 1, 1), np.float32)
    for window in range(3):
        now = slice(window, None, 3)
        output = stored(
            signal=signal[now, :, None], summary=summary[now, :, None, None], memory=memory
        )
        np.testing.assert_allclose(output[:, :3, 0, 0], trained[:, window], atol=1e-5)
        memory = output[:, 3:]


def test_a_new_graph_lowers_to_the_same_layers_as_the_shipped_one(motion, imu_activity):
    timings = {"signal": Timing(0, 1), "summary": Timing(), "memory": Timing()}
    new, shipped = (
        [type(layer) for layer in quantise(graph, timings, {"memory": (-1, 1)}).layers]
        for graph in (motion[1], imu_activity.weights["classifier"]["network.onnx"])
    )
    assert new == shipped


def test_a_graph_is_valid_and_names_no_source_file_or_user(motion):
    model = onnx.load_from_string(motion[1].tobytes())
    onnx.checker.check_model(model, full_check=True)
    for weights in model.graph.initializer:
        weights.ClearField("raw_data")
    text = str(model)
    folders = Path(subnyq.__file__).parent, Path.cwd(), sys.prefix
    for private in (*folders, f"/{getpass.getuser()}/", ".py", "stack_trace", "pkg.", "subnyq"):
        assert str(private) not in text


def test_exporting_is_silent_and_leaves_logging_as_it_was(capfd, caplog):
    # PyTorch's loggers don't propagate, and hold a stream from before the capture.
    logger = logging.getLogger("torch.onnx")
    logger.addHandler(caplog.handler)
    try:
        export_onnx(torch.nn.Conv2d(1, 1, 1).eval(), [{"signal": normal(2, 1, 1, 8)}])
    finally:
        logger.removeHandler(caplog.handler)
    assert capfd.readouterr() == ("", "")
    assert not [record for record in caplog.records if record.levelno > logging.DEBUG]
    assert logger.isEnabledFor(logging.WARNING)

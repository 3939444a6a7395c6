import ctypes
import subprocess

import numpy as np
import pytest
from support import AF_S, assert_same_windows, ecg, recording

from subnyq.export import toolchain
from subnyq.export.c import Library
from subnyq.integer.model import IntegerModel
from subnyq.integer.samples import UNIT_GAIN
from subnyq.integer.scripts import node_script
from subnyq.link.frames import Frame, FrameReader, FrameWriter, Kind
from subnyq.methods.rhythm.c import classifier_script
from subnyq.pipeline.measurements import FULL_SCALE, INVALID
from subnyq.results.model import Model

SEND = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
MICROVOLTS_A_STEP = 5


def readings(duration_s=300):
    return np.rint(ecg(duration_s) * 1000 / MICROVOLTS_A_STEP).astype(np.int32)


def millivolts(steps):
    return (steps * MICROVOLTS_A_STEP / 1000).astype(np.float32)


class CNode:
    """The compiled node, with the methods of the Python one."""

    def __init__(self, library, lead):
        self._library, self._state = library, ctypes.create_string_buffer(1 << 16)
        self._outbox = []
        self._send = SEND(lambda _, frame, size: self._outbox.append(ctypes.string_at(frame, size)))
        self._call("start", MICROVOLTS_A_STEP * UNIT_GAIN, lead.encode(), self._send, None)

    def _call(self, name, *arguments):
        getattr(self._library, f"snq_ecg_af_node_{name}")(self._state, *arguments)

    def _frames(self):
        while self._outbox:
            yield self._outbox.pop(0)

    def push(self, samples):
        steps = np.rint(samples * 1000 / MICROVOLTS_A_STEP).astype(np.int32)
        for block in np.array_split(steps, len(steps) // 100):
            yield from self._frames()
            self._call("push", block.tobytes(), ctypes.c_size_t(len(block)))
        yield from self._frames()

    def receive(self, data):
        self._call("receive", data, ctypes.c_size_t(len(data)))

    def finish(self, duration_s=None):
        self._call("finish")
        return self._frames()


@pytest.fixture(scope="module")
def c_node(ecg_af, compile_c, tmp_path_factory):
    folder, library = tmp_path_factory.mktemp("node"), Library(ecg_af)
    library.write(folder)
    command = [*toolchain.host_compiler(), "-shared", "-fPIC", *library.parts["node"], "-o", "n.so"]
    subprocess.run(command, cwd=folder, check=True)
    return lambda lead="": CNode(ctypes.CDLL(folder / "n.so"), lead)


def test_the_c_node_sends_the_very_bytes_that_encode_writes(ecg_af, c_node, tmp_path):
    samples = millivolts(readings())[:-254]  # ends on a tie between two microseconds
    source, sent = recording(samples), []
    ecg_af.encode(source, tmp_path / "python.snq")
    node, gateway = c_node(source.channels[0].name), ecg_af.gateway()
    for frames in (lambda: node.push(samples), node.finish):
        for frame in frames():
            sent.append(frame)
            node.receive(gateway.receive(frame).reply)
    assert b"".join(sent) == (tmp_path / "python.snq").read_bytes()
    assert Kind.KEPT in {frame.kind for frame in FrameReader(ecg_af.key).read(b"".join(sent))}


def over_a_lossy_link(model, node, samples):
    random, gateway, updates = np.random.default_rng(5), model.gateway(), []

    def carry(data):
        fate = random.random()
        damaged = data[:-1] + bytes([data[-1] ^ 1]) if data else data
        return b"" if fate < 0.1 else damaged if fate < 0.15 else data * (1 + (fate < 0.25))

    for frames in (lambda: node.push(samples), node.finish):
        for frame in frames():
            updates.append(gateway.receive(carry(frame)))
            node.receive(carry(updates[-1].reply))
    return type(updates[0]).join([*updates, gateway.finish()]).windows, gateway.faults


def test_the_c_node_and_the_gateway_find_af_over_a_lossy_link(ecg_af, c_node):
    samples = millivolts(readings())
    windows, faults = over_a_lossy_link(ecg_af, c_node(), samples)
    expected, expected_faults = over_a_lossy_link(ecg_af, ecg_af.node(), samples)
    assert_same_windows(windows, expected)
    assert faults == expected_faults
    assert min(faults.lost, faults.damaged, faults.repeated) > 0
    af = windows[slice(*AF_S)]
    assert np.mean(af.label[af.label != "unreadable"] == "AF") > 0.7
    assert "128" in af.level


def hostile_readings(window, count):
    """Windows of every size of noise and offset, with spikes, flat stretches and failed reads."""
    random = np.random.default_rng(0)
    sizes = 2.0 ** random.uniform(0, 20, (count, 1))
    offsets = random.choice([0, 1, -1], (count, 1)) * (FULL_SCALE - sizes)
    windows = np.rint(offsets + sizes * random.uniform(-1, 1, (count, window))).astype(np.int64)
    windows[1::9] = np.where(np.arange(window) % 8 < 4, FULL_SCALE, -FULL_SCALE)
    windows[2::9], windows[2::9, 3] = 0, 2 ** random.integers(3, 21, len(windows[2::9]))
    windows[3::18, window // 8 :] = 17
    windows[5::18, 1] = random.choice([INVALID, 2**31 - 1, FULL_SCALE + 1], len(windows[5::18]))
    return windows.ravel()


@pytest.mark.parametrize(
    ("settings", "gain"),
    [
        ({}, UNIT_GAIN),
        ({"link.frame_bytes": 160, "sensor.fineness": 64, "link.keep": 27}, UNIT_GAIN * 7 // 9),
        (
            {"signal.window": 1024, "sensor.levels": [32, 64, 128, 256], "sensor.fineness": 64}
            | {"controller.low": 32, "signal.rate_hz": 360, "link.frame_bytes": 160},
            UNIT_GAIN,
        ),
        (
            {"signal.window": 64, "sensor.levels": [8, 16, 32, 64], "controller.refine_to": 64}
            | {"link.report_every": 1},
            UNIT_GAIN,
        ),
    ],
)
def test_extreme_samples_and_any_requests_give_the_reference_bits(
    ecg_af, first_difference, settings, gain
):
    recipe = ecg_af.recipe.changed(settings)
    model = Model(recipe, ecg_af.classes, ecg_af.weights, ecg_af.card) if settings else ecg_af
    random, writer = np.random.default_rng(1), FrameWriter(model.key)

    def reply(frame):
        if frame[2] >> 6 != Kind.LIVE:
            return b""
        now = int.from_bytes(frame[5:9], "little")
        first = random.choice([max(0, now - random.integers(-5, 70)), 2**32 - 1], p=[0.9, 0.1])
        fetch = Frame(Kind.REQUEST, random.integers(5), first, *random.integers((80, 4)))
        return writer.write(Frame(Kind.REQUEST, random.integers(5))) + b"?" + writer.write(fetch)

    samples, integer = hostile_readings(recipe.signal.window, 91)[:-3], IntegerModel(model)
    script = node_script(integer, samples, reply, gain=gain, lead="é" * 40, block=50)
    assert first_difference(model, script) == 0
    for level in (0, 3):
        script = classifier_script(integer, samples[: len(samples) // 3], level, gain=gain)
        assert first_difference(model, script) == 0


@pytest.mark.parametrize("level", range(4))
def test_the_streamed_classifier_gives_the_reference_bits(ecg_af, first_difference, level):
    samples = readings()[80 * 256 : 140 * 256].astype(np.int64)
    samples[30 * 256 : 33 * 256] = 0
    script = classifier_script(IntegerModel(ecg_af), samples, level, gain=5 * UNIT_GAIN)
    assert first_difference(ecg_af, script) == 0


def test_a_wrong_bit_is_noticed(ecg_af, first_difference):
    script = classifier_script(IntegerModel(ecg_af), readings(10).astype(np.int64), 1)
    script[-1] ^= 1
    assert first_difference(ecg_af, script) == 3

import numpy as np
import pytest
from c_nodes import millivolts, readings
from radio import Radio, parse, received
from support import AF_S, assert_same_windows, eventful, hostile_counts, recording

import subnyq
from subnyq.integer.model import IntegerModel
from subnyq.integer.samples import UNIT_GAIN
from subnyq.integer.scripts import SESSION, node_script
from subnyq.link.frames import FINER, LIVE, REQUEST, Frame, Header, write_frame
from subnyq.link.reader import FrameReader
from subnyq.methods.rhythm.c import classifier_script
from subnyq.pipeline.measurements import INVALID, to_counts
from subnyq.results.model import Model


@pytest.mark.parametrize("name", ["ecg_af", "former"])
def test_the_c_node_sends_the_very_bytes_that_encode_writes(request, c_node, tmp_path, name):
    model = request.getfixturevalue(name)
    samples = millivolts(np.tile(readings(), 4))[:-254]  # ends on a tie between two microseconds
    source, radio = recording(samples), Radio()
    model.encode(source, tmp_path / "python.snq")
    stream = (tmp_path / "python.snq").read_bytes()
    header = Header.unpack(stream[: stream[5]])
    radio.run_sessions(model, [(c_node(model, boot=header.session, lead=header.lead), samples)])
    assert b"".join(radio.heard) == stream
    assert FINER in {frame.kind for each in radio.heard if (frame := parse(model, each))}


@pytest.mark.parametrize("size", [20, 244])
def test_the_c_node_and_the_python_one_fare_alike_on_a_bad_radio(ecg_af, c_node, size):
    model, samples = ecg_af.changed({"link.frame_bytes": size}), millivolts(readings())
    radios = [Radio(5, loss=size / 2000, repeats=size / 2000, outage_s=(20, 60)) for _ in "CP"]
    result = radios[0].run_sessions(model, [(c_node(model), samples)])
    radios[1].run(model, samples, boot=1)
    # The Python node hears a request between its last frames, where this harness has made them all.
    assert radios[0].heard[:-8] == radios[1].heard[: len(radios[0].heard) - 8]
    assert max(map(len, radios[0].heard)) <= size
    assert result.summary["frames"]["recovered"] > 3
    assert np.mean(result.windows.label[slice(*AF_S)] == "AF") > 0.9


def test_a_busy_radio_loses_nothing(ecg_af, c_node):
    model, samples = (
        ecg_af.changed({"link.frame_bytes": 20, "low": 64, "refine_ahead": False}),
        millivolts(readings()),
    )
    random, offers = np.random.default_rng(0), iter(range(10**9))

    def is_busy():  # at random, and once for about 40 s
        return 100 < next(offers) < 225 or random.random() < 0.3

    busy = Radio().run_sessions(model, [(c_node(model, is_busy=is_busy), samples)])
    assert_same_windows(busy.windows, Radio().run(model, samples).windows)
    assert busy.summary["frames"]["damaged"] == busy.summary["frames"]["lost"] == 0


def test_a_radio_that_is_busy_for_longer_than_keep_leaves_a_true_gap(ecg_af, c_node):
    samples, busy = millivolts(readings()), [False]
    node = c_node(ecg_af, is_busy=lambda: busy[0])
    packets = []
    for busy[0], part in zip(
        (False, True, False), np.split(samples, [40 * 256, 160 * 256]), strict=True
    ):
        packets += node.push(part)
    windows = received(ecg_af, [*packets, *node.finish()]).windows
    assert np.flatnonzero(windows.level == "").tolist() == list(range(48, 160 - 67))
    assert len(windows) == 300


def test_a_request_for_rows_that_the_node_does_not_keep_gets_all_that_it_has(ecg_af, c_node):
    eager = ecg_af.changed({"refine_to": 128})
    for exported, level in ((ecg_af, "96"), (eager, "128")):
        windows = Radio().run_sessions(eager, [(c_node(exported), millivolts(readings()))]).windows
        assert set(windows.level[windows.label == "AF"]) == {level}


WIDE = {"signal.window": 1024, "signal.rate_hz": 360, "sensor.fineness": 64}
NARROW = {"signal.window": 64, "link.report_every": 1}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ecg_af", {"link.keep": 27}),
        (
            "ecg_af",
            {"sensor.fineness": 1, "sensor.steps": [128, 16, 2, 1, 1], "link.frame_bytes": 20},
        ),
        ("ecg_af", WIDE | {"sensor.rows": [32, 64, 256, 512, 1024]}),
        ("ecg_af", NARROW | {"sensor.rows": [32, 32, 64, 64, 64]}),
        ("former", {"link.frame_bytes": 160, "sensor.fineness": 64}),
        ("former", WIDE | {"sensor.levels": [32, 64, 128, 256], "controller.low": 32}),
        ("former", NARROW | {"sensor.levels": [8, 16, 32, 64], "controller.refine_to": 64}),
    ],
)
def test_extreme_samples_and_any_requests_give_the_reference_bits(
    request, first_difference, name, settings
):
    """The C runs under the sanitizers."""
    trained, random = request.getfixturevalue(name), np.random.default_rng(1)
    recipe = trained.recipe.changed({"controller.refine_to": 128} | settings)
    model, gain = Model(recipe, trained.classes, trained.weights, trained.card), UNIT_GAIN * 7 // 9
    gain = gain if "link.frame_bytes" in settings else UNIT_GAIN

    def nonsense(now):
        first = random.choice([max(0, now - random.integers(-5, 70)), 2**32 - 1], p=[0.9, 0.1])
        kind, session = random.choice(
            [(REQUEST, SESSION), (LIVE, SESSION), (REQUEST, 1)], p=[0.9, 0.05, 0.05]
        )
        fields = (
            kind,
            session,
            random.integers(6),
            first,
            random.integers(80) * (random.random() < 0.6),
        )
        frame = Frame(*map(int, fields), int(random.integers(-3, 4)), random.bytes(1))
        data = bytearray(write_frame(frame, model.sensing_key))
        data[random.integers(len(data))] ^= random.random() < 0.2
        return random.bytes(random.integers(3)) + data[: random.integers(8, 60)]

    reader, heard, seen = FrameReader(model.sensing_key, 9000), [], set()

    def reply(packet):
        heard.extend(reader.read(packet))
        now = max((each.first for each in heard if isinstance(each, Frame)), default=0)
        is_new = now not in seen
        seen.add(now)
        return b"".join(nonsense(now) for _ in range(6 * is_new))

    samples, integer = hostile_counts(recipe.signal.window, 91)[:-3], IntegerModel(model)
    script = node_script(
        integer, samples, reply, gain=gain, lead="é" * 40, block=50, marks=range(0, 10**5, 2000)
    )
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


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {
            "episodes.threshold": 0.8,
            "episodes.gap_s": 0,
            "events.tachycardia_beats": 64,
            "events.pause_s": 1.5,
        },
    ],
)
def test_the_c_gives_the_reference_beats_events_and_episodes(ecg_af, first_difference, settings):
    model, steps = ecg_af.changed(settings), np.rint(eventful()[0] * 200).astype(np.int64)
    samples = np.r_[
        steps[20 * 256 : 220 * 256], readings()[90 * 256 : 190 * 256], steps[: 33 * 256]
    ]
    samples[215 * 256 : 219 * 256], samples[260 * 256 : 275 * 256] = INVALID, 0
    script = classifier_script(IntegerModel(model), samples, 2, gain=5 * UNIT_GAIN)
    assert script[-3:].all(), "the checksums of episodes, beats and events"
    assert first_difference(model, script) == 0


def test_the_c_gives_the_reference_events_on_real_records(ecg_af, first_difference, real_data):
    for path, start_s in (("vfdb/427.hea", 600), ("cinc2015/a123l.hea", 0), ("mitdb/207.hea", 0)):
        samples = subnyq.read(real_data / path).samples([0], 256)[start_s * 256 :][: 120 * 256, 0]
        script = classifier_script(
            IntegerModel(ecg_af), to_counts(samples, ecg_af.recipe.signal), 2
        )
        assert script[-2:].all()
        assert first_difference(ecg_af, script) == 0


def test_a_wrong_bit_is_noticed(ecg_af, first_difference):
    script = classifier_script(IntegerModel(ecg_af), readings(10).astype(np.int64), 1)
    script[-1] ^= 1
    assert first_difference(ecg_af, script) == 3

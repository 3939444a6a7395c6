"""The gateway's state, its reports of trouble, and its streaming classifier."""

import json
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same_windows, ecg, motion

import subnyq
from subnyq import SubnyqError
from subnyq.methods.rhythm.inputs import PREPARE_REACH, STEPS_PER_WINDOW, prepare
from subnyq.pipeline.stages import MISSING
from subnyq.pipeline.stages.network import Network
from subnyq.pipeline.tables import Update


def converse(model, samples, rate_hz, restarts=(), lost=()):
    """Restart the gateway in the middle of these frames, through JSON. Return all that it says."""
    node, gateway, updates = model.node(rate_hz=rate_hz, boot=1), model.gateway(), []

    def frames():
        yield from node.push(samples)
        yield from node.finish()

    for number, frame in enumerate(frames()):
        if number in lost:
            continue
        updates.append(gateway.receive(frame[:7]))
        if number in restarts:
            gateway = model.resume(json.loads(json.dumps(gateway.save(), allow_nan=False)))
        updates.append(gateway.receive(frame[7:]))
        node.receive(updates[-1].reply)
    return Update.join([*updates, gateway.finish()]), gateway


def assert_same(first, second):
    assert_same_windows(first.labels, second.labels)
    assert_same_windows(first.windows, second.windows)
    assert first.reply == second.reply
    for one, other in zip(first.waveforms, second.waveforms, strict=True):
        assert one.start == other.start
        np.testing.assert_array_equal(one.samples, other.samples)


@settings(max_examples=12)
@given(st.sets(st.integers(0, 70), min_size=1, max_size=6), st.sets(st.integers(1, 70), max_size=4))
def test_a_resumed_gateway_says_what_the_first_would_have(ecg_af, restarts, lost):
    steady, before = converse(ecg_af, ecg(), 256, (), lost)
    resumed, after = converse(ecg_af, ecg(), 256, restarts, lost)
    assert steady.waveforms
    assert_same(steady, resumed)
    assert before.faults == after.faults


@pytest.mark.parametrize("lost", [range(13, 88), range(88)], ids=["an outage", "joining late"])
def test_saving_after_a_long_silence_changes_no_waveform(ecg_af, lost):
    samples = np.concatenate([np.tile(ecg()[: 100 * 256], 6), ecg()[30 * 256 :]])

    def run(saving):
        gateway, node, updates = ecg_af.gateway(), ecg_af.node(boot=1), []
        for number, frame in enumerate(node.push(samples)):
            if number not in lost:
                updates.append(gateway.receive(frame))
                node.receive(updates[-1].reply)
                if saving:
                    gateway.save()
        return Update.join([*updates, gateway.finish()])

    steady = run(saving=False)
    assert steady.waveforms
    assert_same(steady, run(saving=True))
    for start, rebuilt in steady.waveforms:
        assert np.abs(rebuilt - samples[start:][: len(rebuilt)]).max() < 0.3


def test_old_frames_sent_again_change_nothing(ecg_af):
    frames = list(ecg_af.node(level=16).push(np.tile(ecg(), 30)))

    def labels(frames):
        gateway = ecg_af.gateway()
        update = Update.join([gateway.receive(b"".join(frames)), gateway.finish()])
        assert not update.troubles
        return update.labels

    assert_same_windows(labels(frames), labels(frames[:1000] + frames[1:]))


@pytest.mark.parametrize(("first", "message"), [(0, "lasts 8 s"), (1, "no sound frame came")])
def test_too_little_to_judge_is_trouble(ecg_af, tscar, first, message):
    gateway, sender = ecg_af.gateway(), tscar if first else ecg_af
    gateway.receive(b"".join(list(sender.node().push(ecg()[: (8 + 30 * first) * 256]))[first:]))
    update = gateway.finish()
    assert set(update.windows.label) <= {"unreadable"}
    with pytest.raises(SubnyqError, match=message):
        update.raise_if_fatal()


def test_every_kind_of_memory_is_resumed(tscar):
    walk = np.concatenate([motion(gait) for gait in ("rest", "sprint", "stroll")])
    for model, samples, rate_hz in ((tscar, ecg(), 256), (subnyq.load("imu-activity"), walk, 50)):
        steady = converse(model, samples, rate_hz)[0]
        assert len(set(steady.windows.label)) > 1
        assert_same(steady, converse(model, samples, rate_hz, range(10**4))[0])


def test_the_state_does_not_grow_with_the_recording(ecg_af):
    node, gateway, sizes = ecg_af.node(), ecg_af.gateway(), []
    for _ in range(12):
        for frame in node.push(ecg(600, seed=2)):
            node.receive(gateway.receive(frame).reply)
        sizes.append(len(json.dumps(gateway.save())))
    assert max(sizes) < 1.25 * sizes[0]


def test_a_state_that_does_not_fit_is_refused(ecg_af, tscar):
    state = ecg_af.gateway().save()
    with pytest.raises(SubnyqError, match="saved with another model"):
        tscar.resume(state)
    with pytest.raises(SubnyqError, match="saved with other settings"):
        ecg_af.changed({"confidence": 0.5}).resume(state)
    with pytest.raises(SubnyqError, match="damaged"):
        ecg_af.resume(state | {"link": {}})
    with pytest.raises(SubnyqError, match="another release"):
        ecg_af.resume(state | {"version": 99})


def test_a_silent_node_is_reported_once_and_so_is_its_return(ecg_af):
    gateway, frames = ecg_af.gateway(), list(ecg_af.node().push(ecg(40)))

    def heard(now):
        return [trouble.kind for trouble in gateway.tick(now).troubles]

    gateway.receive(b"".join(frames[:3]))
    assert [heard(now) for now in (1000, 1024, 1025, 2000)] == [[], [], ["silent"], []]
    gateway = ecg_af.resume(gateway.save())
    gateway.receive(b"rubbish, which no node sent")
    assert heard(2001) == []
    gateway.receive(b"".join(frames[3:]) * 30)
    assert [heard(now) for now in (2002, 5, 30)] == [["back"], [], ["silent"]]  # a reboot


def test_a_node_that_has_finished_is_not_silent(ecg_af):
    gateway = converse(ecg_af, ecg(40), 256)[1]
    assert not gateway.tick(0).troubles + gateway.tick(1000).troubles


@cache
def with_gaps(model):
    windows = ecg().reshape(-1, 256, 1)
    measurements = model.sensor.measure(windows, 0)
    measurements.levels[120:170] = 1
    measurements.levels[[50, 140, 141, *range(220, 250)]] = MISSING
    return measurements


def test_the_streamed_network_is_the_stored_one(ecg_af):
    classifier, measurements = ecg_af.classifier, with_gaps(ecg_af)
    signal, _ = prepare(ecg_af.sensor, measurements, ecg_af.recipe.classifier.cells)
    edge = PREPARE_REACH * STEPS_PER_WINDOW
    stored = Network(ecg_af.weights["classifier"]["network.onnx"])(
        signal=signal[edge:-edge].T[None, :, None],
        readable=measurements.readable[None, None, None, 7:-7].astype(np.float32),
    )
    readable = measurements.readable[classifier.past : -classifier.future]
    np.testing.assert_allclose(
        classifier.logits(measurements)[readable], stored[0, :, 0].T[readable], atol=1e-3
    )


@given(st.lists(st.integers(8, 299), max_size=8))
def test_streaming_does_not_depend_on_the_cuts(ecg_af, cuts):
    classifier, measurements = ecg_af.classifier, with_gaps(ecg_af)
    whole = classifier.push(classifier.start(), measurements).probabilities
    state, overlap = classifier.start(), classifier.overlap
    edges = [overlap, *sorted(set(cuts)), len(measurements)]
    parts = [
        classifier.push(state, measurements[start - overlap : stop]).probabilities
        for start, stop in pairwise(edges)
    ]
    np.testing.assert_array_equal(np.concatenate(parts), whole)

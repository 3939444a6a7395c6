"""Streams, and the two halves on a link that loses, damages and delays frames."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from radio import Radio, parse, received, stored
from support import assert_same_windows, ecg, motion, recording

import subnyq
from subnyq import SubnyqError
from subnyq.link.frames import FINER, LIVE, Frame, write_frame
from subnyq.results.model import Model


@pytest.fixture(scope="module")
def clean(ecg_af):
    radio = Radio()
    return radio.run(ecg_af, ecg(), boot=1), radio.heard


def positions(model, packets, kind):
    return [at for at, packet in enumerate(packets) if at and parse(model, packet).kind == kind]


def test_the_halves_apart_give_the_results_of_a_run(ecg_af, clean):
    assert_same_windows(clean[0].windows, ecg_af.run(recording(ecg())).windows)
    assert not any(clean[0].summary["frames"].values())


@pytest.mark.parametrize(("name", "level"), [("ecg_af", None), ("ecg_af", 16), ("tscar", None)])
@pytest.mark.parametrize("frame_bytes", [20, 244, 1000])
def test_a_stream_gives_the_results_of_its_recording(request, tmp_path, name, level, frame_bytes):
    model = request.getfixturevalue(name)
    sender, source = model.changed({"link.frame_bytes": frame_bytes}), recording(ecg()[:-9])
    sender.encode(source, tmp_path / "a.snq", level=level)
    direct, streamed = sender.run(source, level=level), model.run(tmp_path / "a.snq")
    assert_same_windows(direct.windows, streamed.windows)
    np.testing.assert_array_equal(direct.waveform(), streamed.waveform())
    assert direct.summary == streamed.summary
    sent = direct.summary["bytes"] - direct.summary["bytes_to_node"]
    assert sent == (tmp_path / "a.snq").stat().st_size == subnyq.info(tmp_path / "a.snq")["bytes"]


def test_a_stream_longer_than_a_batch_gives_the_same_results_too(ecg_af, tmp_path):
    source = recording(np.tile(ecg(), 24))
    ecg_af.encode(source, tmp_path / "a.snq")
    direct, streamed = ecg_af.run(source), ecg_af.run(tmp_path / "a.snq")
    assert_same_windows(direct.windows, streamed.windows)
    np.testing.assert_array_equal(direct.waveform(), streamed.waveform())


@pytest.mark.parametrize("name", ["ecg_af", "tscar"])
@pytest.mark.parametrize("size", [20, 160])
def test_no_packet_exceeds_the_set_size_even_for_noise(request, name, size):
    model = request.getfixturevalue(name).changed({"link.frame_bytes": size})
    noise = np.random.default_rng(0).normal(0, 100, 256 * 24)
    packets = list(model.node(rate_hz=256, level=128).push(noise))
    assert size / 2 < max(map(len, packets)) <= size
    assert set(received(model, packets).windows.level) == {"128"}


@settings(max_examples=30)
@given(
    seed=st.integers(0, 2**16),
    loss=st.sampled_from([0, 0.02, 0.1]),
    repeats=st.sampled_from([0, 0.2]),
    delay=st.integers(0, 2),
    size=st.sampled_from([20, 64, 244]),
    cut=st.none() | st.integers(8, 29),
)
def test_no_radio_changes_a_label(ecg_af, tmp_path_factory, seed, loss, repeats, delay, size, cut):
    """At one level, since a late report also delays the controller."""
    model = ecg_af.changed({"link.frame_bytes": size, "low": 64, "refine_ahead": False})
    parts = np.split(ecg(), [cut * 8 * 256]) if cut else [ecg()]

    def sessions():
        return [(model.node(serial=5, boot=at), part) for at, part in enumerate(parts)]

    is_cut_up = size < 244  # Bluetooth keeps a frame's packets in order, and repeats none
    radio = Radio(seed, loss * size / 244, repeats * (not is_cut_up), delay * (not is_cut_up))
    result, perfect = radio.run_sessions(model, sessions()), Radio().run_sessions(model, sessions())
    assert len(result.summary["segments"]) == len(parts)
    # What a node loses just before it restarts, it can't send again.
    end = result.summary["segments"][-1]["start_s"] - 15 if cut else 0
    assert cut is None or 0 <= cut * 8 - end <= 24
    for own, other in [
        (slice(-len(parts[-1]) // 256, None),) * 2,
        (slice(max(0, int(end) - 60)),) * 2,
    ]:
        np.testing.assert_array_equal(
            result.windows.confidence[own], perfect.windows.confidence[other]
        )
    replayed = stored(model, radio.heard, tmp_path_factory.mktemp("radio"))
    np.testing.assert_array_equal(replayed.windows.confidence, result.windows.confidence)


def test_an_outage_shorter_than_keep_loses_nothing(ecg_af, clean):
    result = Radio(outage_s=(30, 70)).run(ecg_af, ecg())
    np.testing.assert_array_equal(result.windows.label, clean[0].windows.label)
    assert result.summary["frames"]["recovered"] > result.summary["frames"]["lost"] == 0


@pytest.mark.parametrize(("keep", "lost"), [(60, 68), (40, 88), (200, 0)])
def test_of_a_longer_outage_only_what_the_node_forgot_is_unreadable(ecg_af, keep, lost):
    result = Radio(outage_s=(25, 145)).run(ecg_af.changed({"link.keep": keep}), ecg())
    assert np.flatnonzero(result.windows.level == "").tolist() == list(range(24, 24 + lost))


def test_a_missing_window_is_pending_for_keep_and_then_unreadable(ecg_af):
    gateway, packets = ecg_af.gateway(), list(ecg_af.node().push(ecg(200)))
    final = {}
    for packet in packets[:6] + packets[7:]:
        labels = gateway.receive(packet).labels
        final |= dict.fromkeys(
            zip(labels.start_s, labels.label, strict=True), gateway.state.link.clock
        )
    lost = parse(ecg_af, packets[6]).first
    assert 60 < final[lost, "unreadable"] - lost <= 60 + 16


def test_activity_windows_are_asked_for_again_at_their_own_level(imu_activity):
    walk = np.concatenate([motion(gait) for gait in ("rest", "sprint", "stroll")])
    windows = Radio(loss=0.2).run(imu_activity, walk).windows
    assert "unreadable" not in windows.label
    assert len(set(windows.level)) > 1


@given(st.randoms())
@settings(max_examples=5)
def test_a_file_may_hold_its_frames_in_any_order(ecg_af, clean, tmp_path_factory, random):
    before, packets = clean
    after = stored(
        ecg_af, random.sample(packets * 2, 2 * len(packets)), tmp_path_factory.mktemp("a")
    )
    assert_same_windows(before.windows, after.windows)
    np.testing.assert_array_equal(before.waveform(), after.waveform())


def test_an_outage_that_a_node_stored_and_sent_later_is_filled(ecg_af, tmp_path):
    node = ecg_af.node()
    packets = [*node.push(np.tile(ecg(), 4)), *node.finish()]
    late = stored(ecg_af, [*packets[:10], *packets[110:], *packets[10:110]], tmp_path)
    assert_same_windows(late.windows, stored(ecg_af, packets, tmp_path).windows)
    assert "" not in late.windows.level


@settings(max_examples=25)
@given(data=st.data(), lose=st.booleans())
def test_a_frame_that_is_gone_for_good_spoils_its_own_windows_only(ecg_af, clean, data, lose):
    before, packets = clean
    at = data.draw(st.sampled_from(positions(ecg_af, packets, LIVE)))
    spoiled = bytearray(packets[at])
    spoiled[data.draw(st.integers(0, len(spoiled) - 1))] ^= data.draw(st.integers(1, 255))
    after = received(ecg_af, [*packets[:at], b"" if lose else spoiled, *packets[at + 1 :]])
    frame, second = parse(ecg_af, packets[at]), np.arange(300)
    own = (second >= frame.first) & (second < frame.first + frame.windows)
    far = (second < frame.first - 30) | (second >= frame.first + frame.windows + 30)
    np.testing.assert_array_equal(after.windows.label == "unreadable", own)
    np.testing.assert_array_equal(after.windows.confidence[far], before.windows.confidence[far])
    assert (after.summary["frames"]["lost"], after.summary["frames"]["damaged"]) == (1, not lose)


def test_repeated_frames_are_counted_and_change_nothing(ecg_af, clean):
    before, packets = clean
    after = received(ecg_af, [*packets[:20], packets[19], packets[3], packets[0], *packets[20:]])
    assert_same_windows(before.windows, after.windows)
    assert after.summary["frames"]["repeated"] == 2


def test_a_truncated_stream_gives_what_it_holds(ecg_af, clean):
    before, packets = clean
    after = received(ecg_af, [*packets[:15], packets[15][:40]])
    assert after.summary["frames"]["truncated"] == 1
    assert 50 < len(after.windows) < 300
    assert_same_windows(before.windows[:30], after.windows[:30])


def test_refinement_may_come_before_its_base_but_not_after_keep(ecg_af, clean):
    before, packets = clean
    at = positions(ecg_af, packets, FINER)[0]
    early = received(ecg_af, [packets[0], packets[at], *packets[1:at], *packets[at + 1 :]])
    assert_same_windows(before.windows, early.windows)
    late = received(ecg_af, [*packets[:at], *packets[at + 1 :], packets[at]])
    window = parse(ecg_af, packets[at]).first
    assert late.summary["frames"] == before.summary["frames"] | {"late": 1}
    assert late.windows.coarse[window]
    np.testing.assert_array_equal(late.windows.label, before.windows.label)


def test_a_node_that_hears_nothing_keeps_its_level(ecg_af):
    result = Radio(is_one_way=True).run(ecg_af, ecg())
    assert set(result.windows.level) == {str(ecg_af.recipe.controller.high)}
    assert result.verdict == "AF"


def test_lost_refinement_is_asked_for_again(ecg_af):
    windows = Radio(loss=0.1).run(ecg_af, ecg()).windows
    assert set(windows.level[windows.label == "AF"]) == {str(ecg_af.recipe.controller.refine_to)}


def test_any_model_of_the_same_sensing_reads_a_stream(ecg_af, clean, tmp_path):
    weights = {stage: dict(own) for stage, own in ecg_af.weights.items()}
    weights["classifier"]["calibration"] = weights["classifier"]["calibration"] * np.float32(1.01)
    recipe = ecg_af.recipe.changed({"name": "retrained", "classifier.updates": 1, "link.keep": 40})
    other = Model(recipe, ecg_af.classes, weights)
    assert other.key != ecg_af.key
    assert stored(other, clean[1], tmp_path).verdict == "AF"


@pytest.mark.parametrize(
    "change",
    [
        {"signal.resolution": 0.002},
        {"signal.rate_hz": 250},
        {"sensor.fineness": 11},
        {"sensor.steps": [24, 12, 3, 1, 1]},
        {"sensor.kind": "nested-sums", "controller.refine_to": 128},
    ],
)
def test_other_sensing_is_refused(ecg_af, former, clean, tmp_path, change):
    recipe = ecg_af.recipe.changed(change)
    other = Model(recipe, ecg_af.classes, (former if "sensor.kind" in change else ecg_af).weights)
    with pytest.raises(SubnyqError, match=r"stored\.snq: .*made for the sensing of ecg-af"):
        stored(other, clean[1], tmp_path)
    with pytest.raises(SubnyqError, match="other sensing"):
        stored(other, clean[1][1:], tmp_path)
    with pytest.raises(SubnyqError, match="no sound frame came"):
        received(other, clean[1][1:])


def test_a_stream_serves_coarser_levels_and_refuses_finer_ones(ecg_af, tmp_path):
    ecg_af.encode(recording(ecg()), tmp_path / "a.snq", level=64)
    lowered = ecg_af.run(tmp_path / "a.snq", level=16)
    direct = ecg_af.run(recording(ecg()), level=16)
    assert_same_windows(lowered.windows, direct.windows)
    np.testing.assert_array_equal(lowered.waveform(), direct.waveform())
    with pytest.raises(SubnyqError, match="doesn't hold level 128: it has level 64"):
        ecg_af.run(tmp_path / "a.snq", level=128)


@pytest.mark.parametrize("offset", [0, 4, 12])
def test_a_damaged_header_loses_only_what_it_says(ecg_af, clean, tmp_path, offset):
    data = bytearray(b"".join(clean[1]))
    data[offset] ^= 0x40
    assert_same_windows(stored(ecg_af, [data], tmp_path).windows, clean[0].windows)


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"", "not a subnyq"), (b"time,mV\n0,1\n", "not a subnyq"), (b"\x89SNQ\3" * 9, "3 is newer")],
)
def test_what_is_no_stream_is_named(ecg_af, tmp_path, data, message):
    with pytest.raises(SubnyqError, match=message):
        stored(ecg_af, [data], tmp_path)


@given(st.binary(max_size=600))
def test_rubbish_between_frames_changes_nothing(ecg_af, clean, rubbish):
    before, packets = clean
    after = received(ecg_af, [*packets[:9], rubbish, *packets[9:]])
    assert_same_windows(before.windows, after.windows)


@given(seed=st.integers(0, 2**16))
@settings(max_examples=20)
def test_heavy_damage_gives_counted_faults_and_no_wrong_measurement(ecg_af, clean, seed):
    random, data = np.random.default_rng(seed), np.frombuffer(b"".join(clean[1]), np.uint8).copy()
    data[random.integers(len(data), size=20)] ^= random.integers(1, 256, 20, np.uint8)
    after = received(ecg_af, [np.delete(data, random.integers(len(data), size=5)).tobytes()])
    assert after.summary["frames"]["damaged"] >= 5
    labels, before = after.windows.label, clean[0].windows[: len(after.windows)]
    same = after.windows.level == before.level
    np.testing.assert_array_equal(after.windows.measurements[same], before.measurements[same])
    is_wrong = (labels != before.label) & (labels != "unreadable")
    far_from_a_change = np.abs(before.start_s[:, None] - [100, 200]).min(axis=1) > 12
    assert not (is_wrong & far_from_a_change & (after.windows.confidence > 0.9)).any()


@given(st.data())
def test_sealed_nonsense_never_raises(ecg_af, clean, data):
    packets, gateway = list(clean[1][:30]), ecg_af.gateway(reconstruct="all")
    session = parse(ecg_af, packets[1]).session
    nonsense = st.builds(
        Frame,
        st.integers(0, 3),
        st.sampled_from([session, session, 1, 2]),
        st.integers(0, 6),
        st.integers(0, 400) | st.integers(0, 2**32 - 1),
        st.integers(0, 255),
        st.integers(-3, 5),
        st.binary(max_size=40),
    )
    node = ecg_af.node(boot=1)
    list(node.push(ecg(100)))
    for frame in data.draw(st.lists(nonsense, max_size=8)):
        packets.insert(data.draw(st.integers(0, 30)), write_frame(frame, ecg_af.sensing_key))
    updates = []
    for packet in packets:
        updates.append(gateway.receive(packet))
        node.receive(packet)
    windows = type(updates[0]).join([*updates, gateway.finish()]).windows
    np.testing.assert_array_equal(windows.start_s[1:], windows.end_s[:-1])

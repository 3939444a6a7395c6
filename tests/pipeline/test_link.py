"""Streams, and the two halves on a link that loses, damages and delays frames."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same_windows, ecg, recording

import subnyq
from subnyq import SubnyqError
from subnyq.link.frames import FrameReader, Kind
from subnyq.results.collect import collect


def converse(model, samples, *, downlink=lambda reply: reply):
    """Join the halves by bytes alone. Return the result and all that the node sent."""
    node, gateway, sent = model.node(rate_hz=256), model.gateway(), []

    def updates():
        for frames in (node.push(samples), None):
            for frame in frames or node.finish():
                sent.append(frame)
                yield (update := gateway.receive(frame))
                node.receive(downlink(update.reply))
        yield gateway.finish()

    return collect(model, gateway, updates()), sent


def replay(model, frames):
    gateway = model.gateway()
    return collect(model, gateway, [gateway.receive(b"".join(frames)), gateway.finish()])


def parse(model, frame):
    return next(iter(FrameReader(model.key).read(frame)), None)


@pytest.fixture(scope="module")
def clean(ecg_af):
    return converse(ecg_af, ecg())


def positions(model, frames, kind):
    return [at for at, frame in enumerate(frames) if at and parse(model, frame).kind == kind]


def test_the_halves_apart_give_the_results_of_a_run(ecg_af, clean):
    assert_same_windows(clean[0].windows, ecg_af.run(recording(ecg())).windows)


@pytest.mark.parametrize(("name", "level"), [("ecg_af", None), ("ecg_af", 16), ("tscar", None)])
@pytest.mark.parametrize("frame_bytes", [160, 244, 1000])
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
    source = recording(np.tile(ecg(), 18))
    ecg_af.encode(source, tmp_path / "a.snq")
    direct, streamed = ecg_af.run(source), ecg_af.run(tmp_path / "a.snq")
    assert_same_windows(direct.windows, streamed.windows)
    np.testing.assert_array_equal(direct.waveform(), streamed.waveform())


@pytest.mark.parametrize("name", ["ecg_af", "tscar"])
def test_no_frame_exceeds_the_set_size_even_for_noise(request, name):
    model = request.getfixturevalue(name).changed({"link.frame_bytes": 160})
    noise = np.random.default_rng(0).normal(0, 100, 256 * 20)
    frames = list(model.node(rate_hz=256, level=128).push(noise))
    assert 100 < max(map(len, frames)) <= 160
    assert set(replay(model, frames).windows.measurements) == {128}


@settings(max_examples=25)
@given(data=st.data(), lose=st.booleans())
def test_a_lost_or_damaged_frame_spoils_its_own_windows_only(ecg_af, clean, data, lose):
    before, frames = clean
    at = data.draw(st.sampled_from(positions(ecg_af, frames, Kind.LIVE)))
    spoiled = bytearray(frames[at])
    spoiled[data.draw(st.integers(0, len(spoiled) - 1))] ^= data.draw(st.integers(1, 255))
    after = replay(ecg_af, [*frames[:at], b"" if lose else spoiled, *frames[at + 1 :]])
    frame, second = parse(ecg_af, frames[at]), np.arange(300)
    own = (second >= frame.first) & (second < frame.first + frame.windows)
    far = (second < frame.first - 30) | (second >= frame.first + frame.windows + 30)
    np.testing.assert_array_equal(after.windows.label == "unreadable", own)
    np.testing.assert_array_equal(after.windows.confidence[far], before.windows.confidence[far])
    assert after.summary["frames"]["lost" if lose else "damaged"] == 1


def test_repeated_frames_are_counted_and_change_nothing(ecg_af, clean):
    before, frames = clean
    after = replay(ecg_af, [*frames[:20], frames[19], frames[3], *frames[20:]])
    assert_same_windows(before.windows, after.windows)
    assert after.summary["frames"]["repeated"] == 2


def test_a_truncated_stream_gives_what_it_holds(ecg_af, clean):
    before, frames = clean
    after = replay(ecg_af, [*frames[:15], frames[15][:40]])
    assert after.summary["frames"]["truncated"] == 1
    assert 50 < len(after.windows) < 300
    assert_same_windows(before.windows[:30], after.windows[:30])


def test_late_refinement_is_counted_and_its_windows_come_back_coarser(ecg_af, clean):
    before, frames = clean
    at = positions(ecg_af, frames, Kind.KEPT)[0]
    after = replay(ecg_af, [*frames[:at], *frames[at + 1 :], frames[at]])
    window = parse(ecg_af, frames[at]).first
    assert after.summary["frames"] == before.summary["frames"] | {"late": 1}
    assert after.windows.reconstructed[window]
    assert after.windows.measurements[window] < 128
    np.testing.assert_array_equal(after.windows.label, before.windows.label)


def test_a_node_that_hears_nothing_keeps_its_level(ecg_af):
    result, _ = converse(ecg_af, ecg(), downlink=lambda reply: b"")
    assert set(result.windows.level) == {str(ecg_af.recipe.controller.high)}
    assert result.verdict == "AF"


def test_a_lost_request_is_repeated(ecg_af):
    replies = []

    def lose_every_third(reply):
        replies.extend([reply] if reply else [])
        return reply if len(replies) % 3 else b""

    windows = converse(ecg_af, ecg(), downlink=lose_every_third)[0].windows
    assert set(windows.level[windows.label == "AF"]) == {"128"}


def test_a_node_that_restarts_is_refused_but_a_repeated_header_is_not(ecg_af, clean):
    before, frames = clean
    assert_same_windows(
        before.windows, replay(ecg_af, [*frames[:9], frames[0], *frames[9:]]).windows
    )
    with pytest.raises(SubnyqError, match="a second recording"):
        replay(ecg_af, [*frames, *ecg_af.node().push(ecg(60, seed=3))])


@pytest.mark.parametrize("lost", [1, 4, 36])
@pytest.mark.parametrize("first_s", [40, 300])
def test_a_restart_is_refused_when_its_first_frames_are_lost(ecg_af, clean, lost, first_s):
    node = ecg_af.node()
    first = [*node.push(ecg(first_s, seed=3)), *node.finish()]
    with pytest.raises(SubnyqError, match="a second recording"):
        replay(ecg_af, [*first, *clean[1][lost:]])


@pytest.mark.parametrize("lag", [0, 1, 5])
def test_two_nodes_are_never_blended(ecg_af, lag):
    first, second = (list(ecg_af.node().push(ecg(seed=seed))) for seed in (1, 2))
    mixed = [frame for pair in zip(first[lag + 1 :], second[1:], strict=False) for frame in pair]
    with pytest.raises(SubnyqError, match="a second recording"):
        replay(ecg_af, [*first[: lag + 1], *mixed])


def test_frames_that_change_places_are_one_recording_still(ecg_af, clean):
    frames = clean[1]
    after = replay(ecg_af, [*frames[:3], frames[4], frames[3], *frames[5:], frames[2]])
    assert after.summary["frames"] == clean[0].summary["frames"] | {"late": 1, "repeated": 1}


def test_a_stream_of_another_model_is_refused_by_name(ecg_af, tscar, tmp_path):
    tscar.encode(recording(ecg(20)), tmp_path / "a.snq")
    with pytest.raises(SubnyqError, match=r"a\.snq: .*made for the model tscar.*not for ecg-af"):
        ecg_af.run(tmp_path / "a.snq")


def test_a_stream_serves_coarser_levels_and_refuses_finer_ones(ecg_af, tmp_path):
    ecg_af.encode(recording(ecg()), tmp_path / "a.snq", level=64)
    lowered = ecg_af.run(tmp_path / "a.snq", level=16)
    assert_same_windows(lowered.windows, ecg_af.run(recording(ecg()), level=16).windows)
    with pytest.raises(SubnyqError, match="doesn't hold level 128: it has level 64"):
        ecg_af.run(tmp_path / "a.snq", level=128)


@pytest.mark.parametrize(
    ("offset", "message"), [(0, "not a subnyq stream"), (4, "newer"), (12, "header is damaged")]
)
def test_a_bad_header_is_named(ecg_af, clean, tmp_path, offset, message):
    data = bytearray(b"".join(clean[1]))
    data[offset] ^= 0x40
    (tmp_path / "a.snq").write_bytes(data)
    with pytest.raises(SubnyqError, match=message):
        ecg_af.run(tmp_path / "a.snq")


@given(st.binary(max_size=600))
def test_rubbish_between_frames_changes_nothing(ecg_af, clean, rubbish):
    before, frames = clean
    after = replay(ecg_af, [*frames[:9], rubbish, *frames[9:]])
    assert_same_windows(before.windows, after.windows)

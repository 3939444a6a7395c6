"""Restarts, second nodes, gateways that join late, and the start time."""

import json
from datetime import datetime, timedelta

import numpy as np
import pytest
from radio import Radio, received, stored
from support import assert_same_windows, ecg, motion

import subnyq
from subnyq import SubnyqError
from subnyq.pipeline.tables import Update

START = datetime(2026, 3, 1, 22, 30, 5)


def sent(model, samples, *, ends=False, **node):
    own = model.node(**node)
    return [*own.push(samples), *(own.finish() if ends else [])]


@pytest.fixture(params=["live", "stored"])
def run(request, ecg_af, tmp_path):
    if request.param == "live":
        return lambda packets: received(ecg_af, packets)
    return lambda packets: stored(ecg_af, packets, tmp_path)


@pytest.mark.parametrize("lost", [0, 1, 4])
@pytest.mark.parametrize("ends", [False, True])
def test_a_restart_opens_a_segment_after_a_marked_gap(ecg_af, run, lost, ends):
    first, second = sent(ecg_af, ecg(40, seed=3), ends=ends), sent(ecg_af, ecg(), ends=True)
    result, alone = run([*first, *second[lost:]]), run(second[lost:])
    assert [(each["start_s"], each["gap_s"]) for each in result.summary["segments"]] == [
        (0, 0),
        (55, None),
    ]
    assert list(result.windows.label[:55]) == ["non-AF"] * 40 + ["unreadable"] * 15
    np.testing.assert_array_equal(result.windows.confidence[55:], alone.windows.confidence)
    assert result.verdict == "AF"
    assert "restarted once, at 40 s" in result.summary["notes"][0]


def test_no_episode_runs_on_through_a_gap_of_unknown_length(ecg_af, run):
    af = ecg()[120 * 256 : 144 * 256]
    result = run([*sent(ecg_af, af), *sent(ecg_af, af)])
    assert list(result.episodes.label) == ["AF", "unreadable", "AF"]


@pytest.mark.parametrize(
    ("off_s", "gap_s"), [(0, 1), (3, 3), (5000, 5000), (-30, None), (1e9, None)]
)
def test_start_times_give_a_gap_its_true_length(ecg_af, run, off_s, gap_s):
    again = START + timedelta(seconds=40 + off_s)
    result = run([*sent(ecg_af, ecg(40), start=START), *sent(ecg_af, ecg(40), start=again)])
    assert result.start == START
    assert result.summary["segments"][1]["gap_s"] == gap_s
    assert result.summary["seconds_by_label"]["non-AF"] == 80
    assert result.summary["duration_s"] == 80 + (gap_s or 15)


def test_the_start_time_travels_with_an_encoded_recording(ecg_af, tmp_path):
    source = subnyq.Recording.from_array(ecg(20), rate_hz=256, unit="mV", start=START)
    ecg_af.encode(source, tmp_path / "a.snq")
    ecg_af.run(tmp_path / "a.snq", folder=tmp_path / "out")
    assert subnyq.read(tmp_path / "out" / "reconstructed.hea").start == START
    assert subnyq.info(tmp_path / "a.snq")["start"] == START.isoformat()


def test_frames_may_change_places_across_a_restart(ecg_af, run):
    first, second = sent(ecg_af, ecg(80)), sent(ecg_af, ecg(80, seed=2))
    mixed = run([*first[:-2], *second[:2], *first[-2:], *second[2:]])
    assert_same_windows(mixed.windows, run([*first, *second]).windows)


def test_many_restarts_in_a_row_all_count(ecg_af, run):
    result = run([packet for _ in range(12) for packet in sent(ecg_af, ecg(16))])
    assert len(result.summary["segments"]) == 12
    assert result.summary["seconds_by_label"]["non-AF"] == 12 * 16


@pytest.mark.parametrize("lag", [0, 1, 5])
@pytest.mark.parametrize("turn", [1, 10])
def test_two_nodes_are_never_blended(ecg_af, run, lag, turn):
    first, second = (sent(ecg_af, ecg(seed=seed)) for seed in (1, 2))
    turns = [[*first[lag + at :][:turn], *second[at:][:turn]] for at in range(1, 31, turn)]
    with pytest.raises(SubnyqError, match="a second node"):
        run([*first[: lag + 1], *(packet for both in turns for packet in both)])


def test_nodes_with_other_serial_numbers_are_told_apart_even_in_turn(ecg_af, run):
    with pytest.raises(SubnyqError, match="a second node"):
        run([packet for at in (1, 2) for packet in sent(ecg_af, ecg(40), serial=at, boot=1)])


@pytest.mark.parametrize("lost", [0, 3])
def test_a_boot_count_that_is_used_twice_is_refused(ecg_af, run, lost):
    first, second = (sent(ecg_af, ecg(seed=seed), boot=7) for seed in (1, 2))
    with pytest.raises(SubnyqError, match="share one session number"):
        run([*first, *second[lost:]])


def test_a_live_gateway_keeps_what_came_before_a_second_node(ecg_af):
    first, second = (sent(ecg_af, ecg(200, seed=seed)) for seed in (1, 2))
    gateway = ecg_af.gateway()
    mixed = [packet for pair in zip(first[6:], second, strict=False) for packet in pair]
    update = Update.join([gateway.receive(b"".join(first[:6] + mixed)), gateway.finish()])
    assert [(each.kind, each.is_fatal) for each in update.troubles] == [("foreign", True)]
    assert set(update.windows.label[:40]) == {"non-AF"}
    assert set(update.windows.label[100:]) == {"unreadable"}


def test_a_gateway_that_joins_late_gets_the_header_and_the_last_minute(ecg_af):
    result = Radio(outage_s=(0, 700)).run(ecg_af, np.tile(ecg(), 3), start=START)
    assert result.summary["segments"][0]["start"] == START.isoformat()
    assert result.windows.start_s[result.windows.level != ""][0] == 704 - 60


@pytest.mark.parametrize("channels", [3, 6])
def test_a_gateway_that_joins_late_learns_the_channels(imu_activity, channels):
    names = list(imu_activity.recipe.signal.channels)[:channels]
    node, gateway = imu_activity.node(channels=names), imu_activity.gateway()
    for number, packet in enumerate(node.push(motion("stroll")[:, :channels])):
        if number > 3:
            node.receive(gateway.receive(packet).reply)
    assert gateway.state.link.channels == 2**channels - 1
    assert gateway.state.link.segments[0].header


def test_the_header_is_repeated_for_a_gateway_that_cannot_ask(ecg_af, tmp_path):
    result = stored(ecg_af, sent(ecg_af, np.tile(ecg(), 4), start=START)[5:], tmp_path)
    assert result.start == START


def at(seconds):
    return START + timedelta(seconds=seconds)


def test_a_gateway_saves_and_resumes_within_a_restart_and_a_loss(ecg_af):
    radio = Radio()
    radio.run_sessions(ecg_af, [(ecg_af.node(), ecg()[: 200 * 256]), (ecg_af.node(), ecg(80))])
    packets, gateway, updates = radio.heard[:18] + radio.heard[19:], ecg_af.gateway(), []
    for packet in packets:
        updates.append(gateway.receive(packet))
        gateway = ecg_af.resume(json.loads(json.dumps(gateway.save())))
    resumed = Update.join([*updates, gateway.finish()]).windows
    assert_same_windows(resumed, received(ecg_af, packets).windows)


@pytest.mark.parametrize("is_dated", [True, False])
def test_an_old_session_s_backlog_never_displaces_the_running_one(ecg_af, is_dated):
    old = sent(ecg_af, ecg(40), serial=9, boot=1, start=at(0) if is_dated else None)
    new = sent(ecg_af, ecg(), serial=9, boot=2, start=at(60) if is_dated else None)
    result = received(ecg_af, [*new[:6], *old, *new[6:]])
    assert_same_windows(result.windows, received(ecg_af, new).windows)
    assert result.summary["frames"]["late"] == len(old) - 1


@pytest.mark.parametrize("serial", [0, 9])
@pytest.mark.parametrize("kept", [0, 3])
def test_a_file_puts_a_backlog_from_many_boots_ago_in_its_place(ecg_af, tmp_path, serial, kept):
    boots = [sent(ecg_af, ecg(120), serial=serial, start=at(200 * boot)) for boot in range(12)]
    first, later = boots[0], [packet for own in boots[1:] for packet in own]
    late = stored(ecg_af, [*first[:kept], *later, *first[kept:]], tmp_path)
    assert_same_windows(late.windows, stored(ecg_af, [*first, *later], tmp_path).windows)
    assert [each["start_s"] for each in late.summary["segments"]] == list(range(0, 2400, 200))


def test_a_restart_waits_for_its_header(ecg_af, run):
    old, new = sent(ecg_af, ecg(40), serial=1, start=START), sent(ecg_af, ecg(), start=at(3640))
    assert run([*old, *new[1:6], new[0], *new[6:]]).summary["segments"][1]["gap_s"] == 3600
    other, gateway = sent(ecg_af, ecg()[100 * 256 :], serial=2), ecg_af.gateway()
    update = gateway.receive(b"".join([*old, *other[1:6], other[0], *other[6:]]))
    assert "AF" not in Update.join([update, gateway.finish()]).labels.label


def test_two_nodes_with_one_serial_number_are_told_by_their_times(ecg_af, run):
    first, second = (sent(ecg_af, ecg(seed=seed), serial=1, start=at(seed)) for seed in (1, 2))
    with pytest.raises(SubnyqError, match="a second node"):
        run([packet for pair in zip(first, second, strict=False) for packet in pair])


@pytest.mark.parametrize("place", [0, 3, 24, 99])
def test_one_stray_frame_is_counted_and_ignored(ecg_af, run, place):
    own, other = (sent(ecg_af, ecg(200, seed=seed)) for seed in (1, 2))
    result = run([*own[:place], other[5], *own[place:]])
    assert_same_windows(result.windows, run(own).windows)
    assert result.summary["frames"]["foreign"] == 1


def test_quick_restarts_do_not_shift_what_follows(ecg_af, run):
    starts = [*range(0, 7 * 16, 16), 1000]
    result = run([packet for own in starts for packet in sent(ecg_af, ecg(16), start=at(own))])
    assert result.summary["segments"][-1]["start_s"] == 1000


def test_a_boot_count_that_is_used_twice_at_another_level_is_refused(ecg_af, run):
    both = [sent(ecg_af, ecg(), boot=7, level=level) for level in (16, 128)]
    with pytest.raises(SubnyqError, match="share one session number"):
        run(both[0] + both[1])


def test_a_node_that_has_run_for_months_can_be_joined(ecg_af, run):
    node, months_s = ecg_af.node(start=START), 90 * 86_400
    node.skip(months_s // 8)
    header, _, *packets = node.push(ecg())
    result = run([header, *packets])
    assert (result.verdict, result.summary["duration_s"]) == ("AF", 60 + 296)
    assert result.start == at(months_s - 60)


@pytest.mark.parametrize("ends", [False, True])
def test_what_a_silent_node_left_missing_is_given_up_after_keep(ecg_af, ends):
    gateway, packets = ecg_af.gateway(), sent(ecg_af, ecg(200), ends=ends, level=16)
    updates = [gateway.receive(b"".join(packets[:20] + packets[21:])), gateway.tick(0)]
    assert gateway.tick(20).reply
    assert not len(gateway.tick(60).labels)
    labels = Update.join([*updates, gateway.tick(61)]).labels
    assert len(labels) == (200 if ends else 200 - 19)
    assert np.count_nonzero(labels.label == "unreadable") == 8


def test_requests_that_go_unanswered_thin_out(ecg_af):
    model = ecg_af.changed({"link.keep": 3000})
    packets = sent(model, np.tile(ecg(), 10), level=16)
    gateway = model.gateway(level=16)
    replies = [gateway.receive(packet).reply for packet in packets[:3] + packets[4:]]
    assert 10 < sum(map(bool, replies)) < 20


def test_a_long_outage_counts_its_frames_as_lost(ecg_af, run):
    packets = sent(ecg_af, np.tile(ecg(), 3), level=16)
    assert run(packets[:5] + packets[105:]).summary["frames"]["lost"] == pytest.approx(100, abs=1)


def test_no_clock_time_is_made_up_after_a_gap_of_unknown_length(ecg_af, tmp_path):
    starts = START, None, at(5000)
    packets = [packet for start in starts for packet in sent(ecg_af, ecg(), start=start, level=64)]
    result = stored(ecg_af, packets, tmp_path)
    second_s, third_s = (each["start_s"] for each in result.summary["segments"][1:])
    clocks = [result.clock(time_s + 10) for time_s in (0, second_s, third_s)]
    assert clocks == [at(10), None, at(5010)]
    subnyq.run(ecg_af, tmp_path / "stored.snq", tmp_path / "out")
    page = (tmp_path / "out" / "stored" / "report.html").read_text("utf-8")
    assert " elapsed</td>" in page
    assert "the node restarted 2 times" in page

"""Restarts, second nodes, gateways that join late, and the start time."""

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


def test_a_live_gateway_keeps_what_came_before_a_second_node_and_ignores_a_stray_frame(ecg_af):
    first, second = (sent(ecg_af, ecg(200, seed=seed)) for seed in (1, 2))
    stray = received(ecg_af, [*first[:3], second[5], *first[3:]])
    assert_same_windows(stray.windows, received(ecg_af, first).windows)
    assert stray.summary["frames"]["foreign"] == 1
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

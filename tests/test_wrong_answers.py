"""Real inputs that invite a wrong answer, each with its right one."""

import pytest

import subnyq


@pytest.fixture
def samples(format_samples):
    return format_samples / "wrong-answers"


@pytest.mark.parametrize(
    ("name", "verdict", "af_s"),
    [
        ("af_with_dropped_samples.csv", "AF", 120),
        ("white_noise.csv", "unreadable", 0),
        ("af_then_patch_off.hea", "AF", 120),
        ("lead_two_dead.hea", "AF", 120),
        ("sinus_empty_cells.csv", "unreadable", 0),  # three seconds in four lack a sample
        ("af_arrival_stamps.csv", "AF", 120),
        ("af_past_record_count.edf", "AF", 120),
        ("day_gap.csv", "AF", 10),
    ],
)
def test_an_ecg_gets_its_verdict_and_episode(ecg_af, samples, name, verdict, af_s):
    result = ecg_af.run(subnyq.read(samples / name, rate=250 if "cells" in name else None))
    episodes = result.episodes[result.episodes.label == "AF"]
    assert result.verdict == verdict
    assert max(episodes.end_s - episodes.start_s, default=0) == pytest.approx(af_s, abs=6)


def test_lost_packets_make_no_af(ecg_af, samples):
    assert ecg_af.run(samples / "sinus_lost_packets.csv").summary["seconds_by_label"]["AF"] == 0


def test_sensors_that_take_turns_in_the_rows_are_walking(imu_activity, samples):
    assert imu_activity.run(samples / "walking_alternate_rows.csv").verdict == "walking"


@pytest.mark.parametrize(
    ("model", "name", "cause"),
    [
        ("imu-activity", "walking_ms_over_s.csv", "if it says ms"),
        ("imu-activity", "sitting_deg_as_rad.csv", "can't be rad/s"),
        ("ecg-af", "restart_header_lost.snq", "a second recording"),
        ("ecg-af", "two_nodes.snq", "a second recording"),
    ],
)
def test_what_cannot_be_right_is_refused_with_its_cause(samples, model, name, cause):
    with pytest.raises(subnyq.SubnyqError, match=cause):
        subnyq.load(model).run(samples / name)


def test_an_edited_model_is_refused(samples):
    with pytest.raises(subnyq.SubnyqError, match="damaged"):
        subnyq.load(samples / "edited.model")

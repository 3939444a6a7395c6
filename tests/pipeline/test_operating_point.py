"""The threshold, the shortest episode and the gap to bridge."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import AF_S, assert_same_windows, ecg, recording

import subnyq
from subnyq.pipeline.episode_rule import CERTAIN, NO_SCORE, find_episodes, rule_of
from subnyq.pipeline.tables import Update

SCORES = {"A": CERTAIN, "n": 0, "?": NO_SCORE}
RECIPE = subnyq.read_recipe("ecg-af")


def by_pattern(calls, shortest, gap):
    """The rule again, on a letter a window."""
    expected = ["?" if call == "?" else "n" for call in calls]
    flagged, groups = [at for at, call in enumerate(calls) if call == "A"], []
    for at in flagged:
        between = calls[groups[-1][1] : at] if groups else "n" * 99
        if between.count("n") <= gap and between.count("?") <= 10:
            groups[-1][1] = at + 1
        else:
            groups.append([at, at + 1])
    for start, stop in groups:
        is_open = calls[stop:].count("n") <= gap and calls[stop:].count("?") <= 10
        if stop - start >= (min(shortest, len(calls) / 2) if is_open else shortest):
            expected[start:stop] = calls[start:stop].replace("n", "A")
    return "".join(expected)


@given(
    st.lists(st.tuples(st.sampled_from("An?"), st.integers(1, 13)), min_size=1, max_size=12),
    st.integers(0, 20),
    st.integers(0, 12),
)
def test_gaps_are_bridged_and_then_short_episodes_withdrawn(stretches, shortest, gap):
    calls = "".join(letter * count for letter, count in stretches)
    rule = rule_of(RECIPE.changed({"episodes.shortest_s": shortest, "episodes.gap_s": gap}))
    episodes, flagged = find_episodes(np.array([SCORES[call] for call in calls], np.int32), rule)
    expected = by_pattern(calls, shortest, gap)
    assert flagged.tolist() == [call == "A" for call in expected]
    assert episodes.tolist() == [
        list(own.span()) for own in re.finditer(r"A(\?{0,10}A)*", expected)
    ]


@pytest.fixture(scope="module")
def two_episodes():
    return subnyq.simulate_ecg(300, af=[(60, 100), (130, 230)], rate_hz=256, seed=1)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [(60, 100), (130, 230)]),
        ({"episodes.shortest_s": 70}, [(130, 230)]),
        ({"episodes.gap_s": 45}, [(60, 230)]),
        ({"episodes.gap_s": 45, "episodes.shortest_s": 200}, np.empty((0, 2))),
        ({"episodes.threshold": 0.99999}, np.empty((0, 2))),
    ],
)
def test_every_output_follows_the_operating_point(ecg_af, two_episodes, settings, expected):
    model = ecg_af.changed(settings)
    result = model.run(two_episodes)
    own, is_af = result.episodes[result.episodes.label == "AF"], result.windows.label == "AF"
    np.testing.assert_allclose(np.column_stack([own.start_s, own.end_s]), expected, atol=6)
    assert (
        result.summary["seconds_by_label"]["AF"] == is_af.sum() == (own.end_s - own.start_s).sum()
    )
    assert result.windows.reconstructed[is_af].all()
    monitor = model.monitor()
    updates = [monitor.push(each) for each in two_episodes.samples([0], 256).reshape(-1, 640)]
    assert_same_windows(result.windows, Update.join([*updates, monitor.finish()]).windows)


def test_labels_stay_prompt_and_rows_withdraw_them(ecg_af):
    monitor = ecg_af.changed({"episodes.shortest_s": 200}).monitor()
    update = Update.join([monitor.push(ecg()), monitor.finish()])
    assert (update.labels.label == "AF").sum() == pytest.approx(AF_S[1] - AF_S[0], abs=8)
    assert "AF" not in update.windows.label


def test_an_episode_is_rebuilt_with_ten_seconds_on_each_side(ecg_af):
    windows = ecg_af.run(recording(ecg())).windows
    first, last = np.flatnonzero(windows.label == "AF")[[0, -1]]
    rebuilt = np.flatnonzero(windows.reconstructed & ~windows.coarse)
    assert rebuilt.tolist() == [*range(10), *range(first - 10, last + 11)]


@pytest.mark.parametrize("setting", [{"episodes.threshold": 1}, {"events.tachycardia_beats": 65}])
def test_a_setting_out_of_range_is_refused_by_name(ecg_af, setting):
    with pytest.raises(subnyq.SubnyqError, match=next(iter(setting))):
        ecg_af.changed(setting)


def test_only_a_confirmed_episode_is_held_through_doubt():
    rule = rule_of(RECIPE.changed({"episodes.threshold": 0.5, "episodes.hold": 0.4}))
    shares = np.repeat([0.3, 0.9, 0.3, 0.9, 0.3, 0.1, 0.3], [20, 5, 20, 10, 20, 10, 20])
    assert find_episodes((shares * CERTAIN).astype(np.int32), rule)[0].tolist() == [[45, 75]]


def test_a_setting_that_would_do_nothing_is_refused(former, imu_activity):
    with pytest.raises(subnyq.SubnyqError, match="finds no events"):
        former.changed({"events.pause_s": 2})
    with pytest.raises(subnyq.SubnyqError, match="flags no label"):
        imu_activity.changed({"episodes.gap_s": 2})

import numpy as np
import pytest

from subnyq.pipeline.tables import Episodes, Windows
from subnyq.results.cells import as_text

A, N, U = LABELS = "AF", "non-AF", "unreadable"


def episodes_of(stretches):
    labels = np.array([label for label, seconds in stretches for _ in range(seconds)], object)
    starts, no = np.arange(len(labels), dtype=float), np.zeros(len(labels), bool)
    confidence = np.where(labels == U, 1, 0.75).astype(np.float32)
    return Episodes.of(Windows(starts, starts + 1, labels, confidence, labels, no, no, no), [A])


@pytest.mark.parametrize(
    ("stretches", "verdict"),
    [
        ([(N, 1000), (A, 30)], A),
        ([(N, 1000), (A, 29), (N, 1), (A, 29)], N),
        ([(N, 1000), (A, 15), (U, 10), (A, 15)], A),
        ([(N, 1000), (A, 15), (U, 11), (A, 15)], N),
        ([(N, 1000), (A, 15), (U, 10), (A, 14)], N),
        ([(N, 10), (A, 10)], A),
        ([(A, 3), (N, 3), (A, 3), (N, 3)], A),
        ([(U, 100), (A, 5), (N, 5)], A),
        ([(U, 100), (A, 4)], U),
        ([(U, 12), (A, 5), (N, 6)], U),
        ([(U, 11), (A, 5), (N, 6)], N),
        ([(U, 40)], U),
    ],
)
def test_the_verdict_follows_its_three_rules_in_order(stretches, verdict):
    assert episodes_of(stretches).verdict(LABELS, [A]) == verdict


def test_only_a_flagged_episode_runs_on_through_a_short_gap():
    found = episodes_of(
        [(U, 1), (A, 4), (U, 2), (A, 1), (U, 3), (A, 2), (U, 1), *[(N, 2), (U, 1)] * 2]
    )
    assert found.label.tolist() == [U, A, U, N, U, N, U]
    assert (found.start_s[1], found.end_s[1], found.unreadable_s[1]) == (1, 13, 5)
    assert found.confidence[1] == 0.75
    assert [found.seconds(label).sum() for label in LABELS] == [7, 4, 9]


def test_a_label_stays_text_in_a_spreadsheet():
    assert [as_text(text) for text in ("=1+1", "@x", "non-AF")] == ["'=1+1", "'@x", "non-AF"]

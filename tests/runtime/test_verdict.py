import numpy as np
import pytest

from subnyq.runtime.result import as_text
from subnyq.runtime.tables import Episodes

A, N, U = LABELS = "AF", "non-AF", "unreadable"


@pytest.mark.parametrize(
    ("stretches", "verdict"),
    [
        ([(N, 1000), (A, 30)], A),
        ([(N, 1000), (A, 29), (N, 1), (A, 29)], N),
        ([(N, 10), (A, 10)], A),
        ([(U, 100), (A, 6), (N, 5)], A),
        ([(U, 12), (A, 5), (N, 6)], U),
        ([(U, 11), (A, 5), (N, 6)], N),
        ([(A, 9), (N, 1), (A, 9)], A),
        ([(U, 40)], U),
    ],
)
def test_the_verdict_follows_its_three_rules_in_order(stretches, verdict):
    labels, lengths = zip(*stretches, strict=True)
    ends = np.cumsum(lengths, dtype=float)
    episodes = Episodes(ends - lengths, ends, np.array(labels, object), ends * 0, ends < 0)
    assert episodes.verdict(LABELS, (A,)) == verdict


def test_a_label_stays_text_in_a_spreadsheet():
    assert [as_text(text) for text in ("=1+1", "@x", "non-AF")] == ["'=1+1", "'@x", "non-AF"]

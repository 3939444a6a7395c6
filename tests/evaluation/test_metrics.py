import numpy as np
import pytest

from subnyq.evaluation.cases import NO_LABEL, Truth
from subnyq.evaluation.metrics import count_episodes, episode_scores, label_scores, prd
from subnyq.io import Span


def flags(text):
    return np.array([mark == "#" for mark in text])


def test_prd_leaves_the_mean_out_of_the_norm_but_not_out_of_the_error():
    original = np.array([[101.0, 99.0]])
    assert prd(original, original + 0.1) == pytest.approx([10])


def test_unreadable_on_af_is_a_miss():
    matrix = np.array([[6, 1, 3], [2, 80, 8], [0, 0, 0]])
    scores = label_scores(matrix, ("AF", "non-AF", "unreadable"), flags("#.."))
    names = "sensitivity", "specificity", "f1", "unreadable", "accuracy", "commonest_class"
    assert [scores[name] for name in names] == pytest.approx(
        [0.6, 88 / 90, 12 / 18, 0.11, 0.86, 0.9]
    )


def test_confusing_two_flagged_classes_is_a_miss():
    matrix = np.array([[2, 8, 0, 0], [0, 10, 0, 0], [1, 0, 79, 0], [0, 0, 0, 0]])
    scores = label_scores(matrix, ("AF", "VT", "other", "unreadable"), flags("##.."))
    assert (scores["sensitivity"], scores["specificity"]) == (12 / 20, 79 / 80)
    own = scores["by_label"]
    assert (own["AF"]["sensitivity"], own["VT"]["positive_predictivity"]) == (0.2, 10 / 18)


def test_there_is_no_f1_without_positives():
    scores = label_scores(np.array([[0, 0], [3, 7]]), ("AF", "unreadable"), flags("#."))
    assert (scores["f1"], scores["specificity"]) == (None, 0.7)


def test_episodes_match_on_any_overlap_however_short_and_not_by_touching():
    true = np.array([[0, 40], [80, 100], [200.2, 200.4]])
    called = np.array([[0, 10], [20, 50], [60, 80], [130, 150], [200, 201]], float)
    scores = episode_scores([count_episodes(true, called), count_episodes(true[:0], called[:0])])
    assert (scores["sensitivity"], scores["positive_predictivity"]) == (2 / 3, 3 / 5)
    assert scores["duration_sensitivity"] == pytest.approx(30.2 / 60.2)
    assert scores["duration_positive_predictivity"] == pytest.approx(30.2 / 81)
    assert (scores["over_30_s"], scores["over_30_s_found"]) == (1, 1)


@pytest.mark.parametrize(
    ("cover", "expected"), [(0.5, [0, 1, 1, NO_LABEL]), (1, [0, NO_LABEL, 1, NO_LABEL])]
)
def test_a_window_takes_the_label_that_covers_enough_of_it(cover, expected):
    timeline = Truth([Span(0, 1.3, "a"), Span(1.3, 3.2, "b")], ["a", "b"])
    assert timeline.over(np.arange(4.0), np.arange(1.0, 5), cover).tolist() == expected

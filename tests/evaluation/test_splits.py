import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from subnyq import SubnyqError
from subnyq.evaluation.cases import Case
from subnyq.evaluation.splits import hold_out
from subnyq.io import Span


def cases(*labels_by_subject):
    return [
        Case("data", f"s{number}", None, tuple(Span(0, 1, label) for label in labels))
        for number, labels in enumerate(labels_by_subject)
    ]


@given(seed=st.integers(0, 1000), share=st.floats(0.01, 0.99))
def test_every_class_is_on_both_sides(seed, share):
    people = cases("ab", "ab", "bc", "c", *"b" * 9)
    held = hold_out(people, "abc", share, np.random.default_rng(seed))
    for side in (True, False):
        labels = {s.label for case in people if (case.subject in held) == side for s in case.spans}
        assert labels == set("abc")


def test_about_the_asked_share_is_held_out():
    assert len(hold_out(cases(*"a" * 20, *"b" * 80), "ab", 0.2, np.random.default_rng(0))) == 20


@pytest.mark.parametrize(
    ("people", "message"),
    [(("abc", "b", "c"), "only subject s0 has the label a"), (("ab", "bc", "ca"), "no choice")],
)
def test_an_impossible_split_is_said_to_be_so(people, message):
    with pytest.raises(SubnyqError, match=message):
        hold_out(cases(*people), "abc", 0.2, np.random.default_rng(0))

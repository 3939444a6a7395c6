from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from subnyq import SubnyqError
from subnyq.evaluation.cases import Case
from subnyq.evaluation.splits import hold_out, split_three_ways
from subnyq.io import Span


def cases(*labels_by_subject):
    return [
        Case(
            "data",
            f"s{number}",
            None,
            tuple(Span(at, at + 1, label) for at, label in enumerate(labels)),
        )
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


def subjects(side):
    return {case.subject for case in side}


@given(
    people=st.lists(st.text("abc", min_size=1, max_size=4), min_size=1, max_size=12),
    sessions=st.integers(1, 3),
    seed=st.integers(0, 1000),
)
def test_three_sides_share_no_time_lose_none_and_say_if_they_share_a_person(people, sessions, seed):
    given_cases = [
        replace(each, source=(each.subject, at))
        for each in cases(*people)
        for at in range(sessions)
    ]
    classes = set("".join(people))
    sides = split_three_ways(
        given_cases, sorted(classes), 0.3, np.random.default_rng(seed), window_s=0.125
    )
    for case in given_cases:
        parts = [each for side in sides for each in side if each.source == case.source]
        spans = sorted(
            (span for each in parts for span in each.spans), key=lambda span: span.start_s
        )
        assert [span.start_s for span in spans] == [0, *(span.end_s for span in spans[:-1])]
        assert spans[-1].end_s == len(case.spans)
    for side in sides[:2]:
        assert {span.label for case in side for span in case.spans} == classes
    assert sides.scoring
    shared = subjects(sides.scoring) & subjects(sides.fitting + sides.tuning)
    assert sides.same_person == bool(shared)


@pytest.mark.parametrize(("count", "sizes"), [(2, [1, 1, 1]), (3, [1, 1, 1]), (20, [14, 3, 3])])
def test_the_score_is_on_other_people_as_soon_as_there_are_two(count, sizes):
    sides = split_three_ways(
        cases(*["ab"] * count), "ab", 0.3, np.random.default_rng(0), window_s=0.125
    )
    assert [len(subjects(side)) for side in sides] == sizes
    assert not sides.same_person


def test_one_persons_sessions_stay_whole():
    (case,) = cases("ab")
    sessions = [replace(case, source=at) for at in range(5)]
    sides = split_three_ways(sessions, "ab", 0.3, np.random.default_rng(0), window_s=0.125)
    assert list(map(len, sides)) == [3, 1, 1]

"""Holds out whole subjects, with every class on both sides; failing that, sessions or time."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from subnyq.errors import SubnyqError
from subnyq.evaluation.cases import Case
from subnyq.io import Span

ATTEMPTS = 200

SAME_PERSON_SHARE = 0.2
"""Of each label's sessions or time, for each side that has no subjects of its own."""


class Sides(NamedTuple):
    """The cases that a model learns from, chooses its settings on, and is scored on."""

    fitting: list[Case]
    tuning: list[Case]
    scoring: list[Case]

    @property
    def same_person(self) -> bool:
        """Whether the score is on someone who was also learned from."""
        return not _subjects(self.scoring).isdisjoint(_subjects(self.fitting))


def split_three_ways(
    cases: Sequence[Case],
    classes: Collection[str],
    share: float,
    random: np.random.Generator,
    *,
    window_s: float,
    score_apart: bool = True,
) -> Sides:
    """Hold out about `share` of the subjects, half to choose settings and half to be scored.

    The score has first claim on whole subjects. Every class is learned and tuned on. Without
    `score_apart`, all who are held out choose settings, and the scoring side is empty.
    """
    held: set[str] = set()
    with suppress(SubnyqError):
        held = hold_out(cases, classes, share, random)
    fitting, tuning = _apart(cases, held)
    if held and not score_apart:
        return Sides(fitting, tuning, [])
    if spare := _spare(tuning, classes, len(held) // 2, random):
        return Sides(fitting, *_apart(tuning, spare))
    wanted = 1 if held else max(1, round(share * len(_subjects(cases)) / 2))
    fitting, scoring = _apart(fitting, _spare(fitting, classes, wanted, random))
    if not scoring:
        scoring, tuning = tuning, []
    if not scoring:
        fitting, scoring = _hold_out_within(fitting, classes, window_s, random)
    if not tuning:
        fitting, tuning = _hold_out_within(fitting, classes, window_s, random)
    return Sides(fitting, tuning, scoring)


def _subjects(cases: Sequence[Case]) -> set[str]:
    return {case.subject for case in cases}


def _subjects_by_class(cases: Sequence[Case], classes: Collection[str]) -> dict[str, set[str]]:
    by_class: dict[str, set[str]] = {label: set() for label in classes}
    for case in cases:
        for span in case.spans:
            by_class.get(span.label, set()).add(case.subject)
    return by_class


def _apart(cases: Sequence[Case], subjects: set[str]) -> tuple[list[Case], list[Case]]:
    others = [case for case in cases if case.subject not in subjects]
    return others, [case for case in cases if case.subject in subjects]


def _spare(
    cases: Sequence[Case], classes: Collection[str], wanted: int, random: np.random.Generator
) -> set[str]:
    """Choose up to so many subjects, without whom the others still have every class."""
    by_class = list(_subjects_by_class(cases, classes).values())
    # Half of each class's first, or a rare class might not be scored at all.
    groups = [(own, min(wanted, len(own) // 2)) for own in sorted(by_class, key=len)]
    return _draw([*groups, (set().union(*by_class), wanted)], by_class, random, wanted)


def _hold_out_within(
    cases: Sequence[Case], classes: Collection[str], window_s: float, random: np.random.Generator
) -> tuple[list[Case], list[Case]]:
    """Hold out whole recordings if each class has several, and else the end of each one's time."""
    sessions = [replace(case, subject=case.digest or str(at)) for at, case in enumerate(cases)]
    with suppress(SubnyqError):
        held = hold_out(sessions, classes, SAME_PERSON_SHARE, random)
        sides: tuple[list[Case], list[Case]] = [], []
        for case, session in zip(cases, sessions, strict=True):
            sides[session.subject in held].append(case)
        return sides
    earlier, later = zip(*(_cut(case, window_s) for case in cases), strict=True)
    return [case for case in earlier if case.spans], [case for case in later if case.spans]


def _cut(case: Case, window_s: float) -> tuple[Case, Case]:
    """Cut off the end of each label's time, where a window starts."""
    kept_s: dict[str, float] = defaultdict(float)
    for span in case.spans:
        kept_s[span.label] += (1 - SAME_PERSON_SHARE) * (span.end_s - span.start_s)
    earlier, later = list[Span](), list[Span]()
    for span in case.spans:
        cut_s = span.start_s + kept_s[span.label]
        if cut_s < span.end_s:
            cut_s = (min(cut_s, span.end_s - window_s) + 1e-6) // window_s * window_s
        cut_s = min(max(cut_s, span.start_s), span.end_s)
        kept_s[span.label] -= span.end_s - span.start_s
        earlier += [replace(span, end_s=cut_s)] * (cut_s > span.start_s)
        later += [replace(span, start_s=cut_s)] * (cut_s < span.end_s)
    first, second = (
        replace(case, spans=tuple(own), label=None, covered=tuple(own)) for own in (earlier, later)
    )
    return first, second


def join_twins(cases: Sequence[Case]) -> list[Case]:
    """Make one subject of any who share a recording, so that it can't be on both sides."""
    owner: dict[str, str] = {}
    same_as: dict[str, str] = {}

    def first_name(subject: str) -> str:
        while subject in same_as:
            subject = same_as[subject]
        return subject

    for case in cases:
        earlier = first_name(owner.setdefault(case.digest, case.subject))
        if (own := first_name(case.subject)) != earlier:
            same_as[own] = earlier
    return [replace(case, subject=first_name(case.subject)) for case in cases]


def hold_out(
    cases: Sequence[Case], classes: Collection[str], share: float, random: np.random.Generator
) -> set[str]:
    """Choose about `share` of the subjects of each class in each data set."""
    by_class = _subjects_by_class(cases, classes)
    strata: dict[tuple[str, str], set[str]] = defaultdict(set)
    for case in cases:
        for label in {span.label for span in case.spans}:
            strata[case.data, label].add(case.subject)
    for label, subjects in by_class.items():
        if len(subjects) < 2:
            raise SubnyqError(
                f"only subject {', '.join(subjects)} has the label {label}, so it can't be both "
                "learned and checked on a held-out subject; add a second subject with it"
            )
    groups = [(subjects, max(1, round(share * len(subjects)))) for subjects in by_class.values()]
    groups += [(subjects, round(share * len(subjects))) for _, subjects in sorted(strata.items())]
    # The rarest go first, while there is still a choice.
    groups.sort(key=lambda group: len(group[0]))
    for _ in range(ATTEMPTS):
        held = _draw(groups, list(by_class.values()), random)
        if all(subjects & held for subjects in by_class.values()):
            return held
    raise SubnyqError(
        "no choice of held-out subjects leaves every label on both sides; "
        "add subjects that have the rarer labels"
    )


def _draw(
    groups: list[tuple[set[str], int]],
    classes: list[set[str]],
    random: np.random.Generator,
    most: float = np.inf,
) -> set[str]:
    held: set[str] = set()
    left = [len(subjects) for subjects in classes]
    for subjects, wanted in groups:
        wanted -= len(subjects & held)
        for subject in random.permutation(sorted(subjects - held)).tolist():
            if wanted <= 0 or len(held) >= most:
                break
            after = [count - (subject in own) for count, own in zip(left, classes, strict=True)]
            if all(after):
                held.add(subject)
                left, wanted = after, wanted - 1
    return held

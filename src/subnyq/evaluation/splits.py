"""Holds out whole subjects, with every class on both sides."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from subnyq.errors import SubnyqError
from subnyq.evaluation.cases import Case

ATTEMPTS = 200


def join_twins(cases: Sequence[Case], digests: Sequence[str]) -> list[Case]:
    """Make one subject of any who share a recording, so that it can't be on both sides."""
    owner: dict[str, str] = {}
    same_as: dict[str, str] = {}

    def first_name(subject: str) -> str:
        while subject in same_as:
            subject = same_as[subject]
        return subject

    for case, digest in zip(cases, digests, strict=True):
        earlier, own = first_name(owner.setdefault(digest, case.subject)), first_name(case.subject)
        if own != earlier:
            same_as[own] = earlier
    return [replace(case, subject=first_name(case.subject)) for case in cases]


def hold_out(
    cases: Sequence[Case], classes: Collection[str], share: float, random: np.random.Generator
) -> set[str]:
    """Choose about `share` of the subjects of each class in each data set."""
    by_class: dict[str, set[str]] = {label: set() for label in classes}
    strata: dict[tuple[str, str], set[str]] = defaultdict(set)
    for case in cases:
        for label in {span.label for span in case.spans}:
            strata[case.data, label].add(case.subject)
            by_class.get(label, set()).add(case.subject)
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
    groups: list[tuple[set[str], int]], classes: list[set[str]], random: np.random.Generator
) -> set[str]:
    held: set[str] = set()
    left = [len(subjects) for subjects in classes]
    for subjects, wanted in groups:
        wanted -= len(subjects & held)
        for subject in random.permutation(sorted(subjects - held)).tolist():
            if wanted <= 0:
                break
            after = [count - (subject in own) for count, own in zip(left, classes, strict=True)]
            if all(after):
                held.add(subject)
                left, wanted = after, wanted - 1
    return held

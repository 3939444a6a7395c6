"""The operating point: from each window's score to flagged episodes, and to what is fetched.

It counts in windows, and in integers that the C repeats.
"""

import math

import numpy as np

from subnyq.arrays import Flags, Floats, Indices, Integers
from subnyq.columns import join_spans
from subnyq.jit import borrowing, inlined
from subnyq.pipeline.measurements import MISSING
from subnyq.pipeline.recipe import Recipe
from subnyq.pipeline.tables import BRIDGED_S, SLACK_S

CERTAIN = 1 << 15
"""A probability of one, and the score of a window that is flagged beyond doubt."""

NO_SCORE = -1
"""That of an unreadable one."""

UNWANTED, CONTEXT, FLAGGED = range(3)
"""Why a window is fetched and rebuilt."""

STRIP_S = 10
"""The length of a baseline strip, and of the readable time after which noise gets a strip."""

LATEST_FETCH_S = 20
"""An episode that is still unconfirmed is fetched after so long, while the node has its onset."""

THRESHOLD, HOLD, SHORTEST, GAP, BRIDGED, MARGIN, STRIP, BASELINE_EVERY, LATEST_FETCH = range(9)
"""The places in a rule."""

NOW, START, STOP, OTHERS, FETCHED, READABLE, NEXT_BASELINE, FIRST = range(8)
"""And in its state. START and STOP bound the open episode, and are equal if there is none."""


def rule_of(recipe: Recipe, threshold: float | None = None) -> Indices:
    episodes, events, window_s = recipe.episodes, recipe.events, recipe.signal.window_s

    def at_least(seconds: float) -> int:
        return math.ceil(seconds / window_s - SLACK_S)

    return np.array(
        [
            *(
                math.ceil((threshold or episodes.threshold) * share * CERTAIN)
                for share in (1, episodes.hold)
            ),
            at_least(episodes.shortest_s),
            *(int(seconds / window_s + SLACK_S) for seconds in (episodes.gap_s, BRIDGED_S)),
            *map(at_least, (events.margin_s, STRIP_S, events.baseline_every_s, LATEST_FETCH_S)),
        ],
        np.int64,
    )


def start_episodes(window: int) -> Indices:
    state = np.zeros(FIRST + 1, np.int64)
    state[[NOW, START, STOP, FETCHED, FIRST]] = window
    return state


def call_all(
    probabilities: Floats, flagged: Flags, levels: Integers
) -> tuple[Integers, Floats, Integers]:
    """`call` a whole recording's windows. Return their labels, confidences and scores."""
    count = len(levels)
    labels, confidence = np.zeros((count, 2), np.int32), np.zeros((count, 2), np.float32)
    scores = np.zeros(count, np.int32)
    call(probabilities, 0, 0, flagged, levels, labels, confidence, scores)
    return labels, confidence, scores


def find_episodes(
    scores: Integers, rule: Indices, called: Flags | None = None
) -> tuple[Indices, Flags]:
    """Apply a rule to a whole recording. Return each episode's start and stop, and its windows.

    `called` gets the calls as first made, before any was withdrawn or bridged.
    """
    state, flagged = start_episodes(0), np.zeros(len(scores), bool)
    wanted = np.zeros(len(scores) + rule[MARGIN], np.int32)
    follow(
        scores,
        flagged.copy() if called is None else called,
        flagged,
        wanted,
        0,
        len(scores),
        rule,
        state,
    )
    end_episodes(flagged, wanted, 0, rule, state)
    rows = np.flatnonzero(flagged)
    readable_before = np.cumsum(scores != NO_SCORE)[rows]
    apart = (np.diff(readable_before) > 1) | (np.diff(rows) > rule[BRIDGED] + 1)
    return join_spans(rows, rows + 1, apart), flagged


@borrowing
def call(
    probabilities: Floats,
    skipped: int,
    first: int,
    flagged: Flags,
    live: Integers,
    labels: Integers,
    confidence: Floats,
    scores: Integers,
) -> None:
    """Score the likeliest flagged label against the likeliest other, unless neither is the best."""
    unreadable = len(flagged) - 1
    for index in range(skipped, len(probabilities)):
        own, row = probabilities[index], first + index - skipped
        labels[row, 0], confidence[row, 0], scores[row] = unreadable, 1, NO_SCORE
        if live[row] == MISSING:
            continue
        confidence[row, 0] = confidence[row, 1] = -1
        for label in range(unreadable):
            side = int(flagged[label])
            if own[label] > confidence[row, side]:
                labels[row, side], confidence[row, side] = label, own[label]
        other, flag = max(confidence[row, 0], 0.0), max(confidence[row, 1], 0.0)
        if len(own) > unreadable and own[unreadable] > max(other, flag):
            labels[row, 0], confidence[row, 0] = unreadable, own[unreadable]
        else:
            scores[row] = int(CERTAIN * flag / (flag + other)) if flag else 0


@borrowing
def first_open(rule: Indices, state: Indices) -> int:
    """Return the first window that may yet be flagged or withdrawn."""
    is_confirmed = state[STOP] - state[START] >= rule[SHORTEST]
    first: int = state[STOP] if is_confirmed else state[START]
    if state[START] == state[STOP] or (is_confirmed and not rule[GAP] + rule[MARGIN]):
        first = state[NOW]
    return first


@borrowing
def first_undecided(rule: Indices, state: Indices) -> int:
    """Return the first window that may yet be flagged, withdrawn or wanted."""
    first = first_open(rule, state)
    return int(first - max(rule[MARGIN], rule[STRIP] if rule[BASELINE_EVERY] else 0))


@borrowing
def follow(
    scores: Integers,
    called: Flags,
    flagged: Flags,
    wanted: Integers,
    base: int,
    stop: int,
    rule: Indices,
    state: Indices,
) -> None:
    """Go on to the window `stop`. Row 0 is the window `base`, and `wanted` has a margin's more."""
    for now in range(state[NOW], stop):
        score = scores[now - base]
        is_confirmed = state[STOP] - state[START] >= max(1, rule[SHORTEST])
        called[now - base] = score >= rule[HOLD if is_confirmed else THRESHOLD]
        if called[now - base]:
            if state[START] == state[STOP]:
                state[START] = state[STOP] = state[FETCHED] = now
            for row in range(state[STOP] - base, now + 1 - base):
                flagged[row] = scores[row] != NO_SCORE
            state[STOP], state[OTHERS] = now + 1, 0
        elif state[START] < state[STOP]:
            state[OTHERS] += score != NO_SCORE
            unreadable = now + 1 - state[STOP] - state[OTHERS]
            if state[OTHERS] > rule[GAP] or unreadable > rule[BRIDGED]:
                _close(flagged, base, rule[SHORTEST], state)
        age, length = now - state[START], state[STOP] - state[START]
        if length and (length >= rule[SHORTEST] or age >= rule[LATEST_FETCH]):
            _fetch(flagged, wanted, base, rule, state)
        _want_strips(wanted, base, now, score, rule, state)
    state[NOW] = max(state[NOW], stop)


@borrowing
def end_episodes(
    flagged: Flags, wanted: Integers, base: int, rule: Indices, state: Indices
) -> None:
    """In a short recording, an episode need only fill half of it."""
    shortest = min(rule[SHORTEST], (state[NOW] - state[FIRST] + 1) // 2)
    if state[STOP] - state[START] >= shortest:
        _fetch(flagged, wanted, base, rule, state)
    _close(flagged, base, shortest, state)


@inlined
def _close(flagged: Flags, base: int, shortest: int, state: Indices) -> None:
    if state[STOP] - state[START] < shortest:
        flagged[state[START] - base : state[STOP] - base] = False
    state[START] = state[FETCHED] = state[STOP]


@inlined
def _fetch(flagged: Flags, wanted: Integers, base: int, rule: Indices, state: Indices) -> None:
    if rule[MARGIN] and state[FETCHED] < state[STOP]:
        first = max(state[FETCHED] - rule[MARGIN], state[FIRST])
        want(wanted, first - base, state[STOP] + rule[MARGIN] - base, CONTEXT)
    for row in range(state[FETCHED] - base, state[STOP] - base):
        wanted[row] = FLAGGED if flagged[row] else wanted[row]
    state[FETCHED] = state[STOP]


@inlined
def _want_strips(
    wanted: Integers, base: int, now: int, score: int, rule: Indices, state: Indices
) -> None:
    """Want the first seconds of what can't be read, and the first readable ones of each period."""
    if score == NO_SCORE and state[READABLE] >= rule[STRIP]:
        want(wanted, now - rule[MARGIN] // 2 - base, now + rule[MARGIN] - base, CONTEXT)
    state[READABLE] = 0 if score == NO_SCORE else state[READABLE] + 1
    every = rule[BASELINE_EVERY]
    if every and state[READABLE] >= rule[STRIP] and now + 1 - rule[STRIP] >= state[NEXT_BASELINE]:
        want(wanted, now + 1 - rule[STRIP] - base, now + 1 - base, CONTEXT)
        state[NEXT_BASELINE] = (now // every + 1) * every


@borrowing
def want(wanted: Integers, first: int, stop: int, why: int) -> None:
    for row in range(max(first, 0), stop):
        wanted[row] = max(wanted[row], why)

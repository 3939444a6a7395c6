"""From a classifier's signs to beats and events, in integer arithmetic that the C repeats.

Times are in ticks. No rule looks ahead, so an event is raised as soon as it meets its threshold.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from subnyq.arrays import Indices, Integers
from subnyq.io.spans import EVENT_KINDS
from subnyq.jit import borrowing
from subnyq.pipeline.settings import MOST_BEATS, EventSettings
from subnyq.pipeline.stages import beats as signs
from subnyq.pipeline.stages.beats import PER_LOGIT, QUARTERS, STEPS

Record = Any
"""One element of a structured array, whose fields compiled code can set."""

STEP = 8
QUARTER = STEPS * STEP
TICKS = QUARTERS * QUARTER
"""In a window."""

SOUND, FLAT, INVALID, LOST = range(4)
"""What became of a window's signal."""

PAUSE, BRADYCARDIA, TACHYCARDIA, VENTRICULAR, MARKED = range(len(EVENT_KINDS))

# Thresholds on the signs, chosen on the training sides.
BEAT_ABOVE = -PER_LOGIT
NOISY_ABOVE, NOISY_RUN_ABOVE = -PER_LOGIT // 2, 2 * PER_LOGIT
VENTRICULAR_BEAT_ABOVE = 0
RUN_STARTS_ABOVE, RUN_LASTS_ABOVE = PER_LOGIT // 2, -5 * PER_LOGIT // 2
NO_SIGN = -100 * PER_LOGIT

QUIET, STILL = 4, 20
"""A quarter so much smaller than the beats hides none; holds no wave at all."""

LONGEST_SHARE = 16
"""In tenths of an interval at the slow rate."""

SMALL, SMALL_BEAT_ABOVE = 5, PER_LOGIT
"""What is so much smaller than the beats just before is a P wave. Later it may be a sure beat."""

USUAL_KIND, KIND_SHARE = -4 * PER_LOGIT, 6
"""The ventricular sign of an ordinary beat. Beats are judged against the person's own usual
one by so many eighths, since what is wide for one heart is normal for another."""

FIRST_BEATS = 20
"""Over these, the usual sign is learned faster."""

DOUBTFUL = -PER_LOGIT
"""The log odds of a pause that may be a loose lead."""

SPANS_S = {
    "refractory": 0.18,
    "flutter": 2.25,  # of ventricular rhythm raise an event, even with no beats to count
    "run_hold": 3,  # a ventricular event or a pause ends when it has been absent so long
    "rate_hold": 10,  # and a slow or fast one, which would otherwise come and go
    "still": 8,  # without a wave make a flat line
    "armed": 30,  # after the last sure beat, quiet is a pause
}

RULES = np.dtype(
    [
        *((name, np.int64) for name in (*SPANS_S, "pause")),
        ("beats", np.int64, MARKED),  # that each kind of event needs
        ("spans", np.int64, MARKED),  # and the time that they take at its rate
    ]
)

BEAT = np.dtype([(name, np.int64) for name in ("time", "interval", "is_ventricular")])
"""The interval is 0 where a beat may have been missed."""

EVENT = np.dtype(
    [
        (name, np.int64)
        for name in (
            "kind",
            "start",
            "end",  # so far
            "is_open",
            "odds",  # its log odds
            "intervals",  # between its beats: their count, and then their sum
            "beating",
            "raised",
            "known",  # when this was said
        )
    ]
)

HEART = np.dtype(
    [
        *(
            (name, np.int64)
            for name in (
                "now",
                "before",  # the beat's sign two steps back
                "last",  # and one step back
                "last_kind",  # the ventricular sign there
                "last_peak",
                "usual",  # the median of that sign, less USUAL_KIND
                "height",  # of the recent beats
                "count",  # of beats
                "sure",  # of the latest beats, how many have none missed between them
                "run",  # and how many are ventricular
                "flutter",  # for how long the rhythm has been ventricular, less its lapses
                "flutter_start",
                "armed_until",
                "calm",  # since when there has been no beat, and nothing to hide one
                "calm_odds",
                "still",  # since when there has been no wave
                "beats_out",  # the rows that have been written
                "events_out",
            )
        ),
        ("times", np.int64, MOST_BEATS),  # a ring
        ("events", EVENT, MARKED),
    ]
)

MOST_ROWS = QUARTERS * STEPS // 2
"""Of beats, or of events, that one window can give."""


def rules_of(settings: EventSettings, window_s: float) -> NDArray[np.void]:
    rules, per_second = np.zeros(1, RULES), TICKS / window_s
    for name, seconds in (SPANS_S | {"pause": settings.pause_s}).items():
        rules[name] = math.ceil(seconds * per_second)
    for kind in (BRADYCARDIA, TACHYCARDIA, VENTRICULAR):
        count, rate = (getattr(settings, f"{EVENT_KINDS[kind]}_{key}") for key in ("beats", "bpm"))
        rules["beats"][0, kind] = count
        rules["spans"][0, kind] = round((count - 1) * 60 / rate * per_second)
    return rules


def start_heart(window: int) -> Indices:
    """Return the state of the rules before this window, as plain numbers."""
    heart = np.zeros(1, HEART)
    heart["now"] = heart["calm"] = heart["still"] = heart["armed_until"] = window * TICKS
    heart["before"] = heart["last"] = NO_SIGN
    return heart.view(np.int64)


def confidence(events: NDArray[np.void], certain: int) -> Indices:
    """Squash log odds into a share of `certain`. It ranks events, and is not calibrated."""
    size = np.abs(events["odds"]) + PER_LOGIT
    shares = (size + events["odds"]) * (certain // 2) // size
    return np.where(events["kind"] == MARKED, certain, shares)


@borrowing
def watch(
    rows: Integers,
    states: Integers,
    quiet: Integers,
    all_rules: NDArray[np.void],
    hearts: NDArray[np.void],
    beats: NDArray[np.void],
    events: NDArray[np.void],
) -> tuple[int, int, bool]:
    """Take windows: the signs of their quarters, and what became of each.

    Count each one's quiet quarters, and fill `beats` and `events`. An event is given when it meets
    its threshold, and again when it has ended. Return both counts, and whether any event is open.
    """
    rules, heart = all_rules[0], hearts[0]
    heart.beats_out = heart.events_out = 0
    for window, state in enumerate(states):
        quiet[window] = 0
        for row in rows[QUARTERS * window : QUARTERS * (window + 1)]:
            is_quiet = state == FLAT or (state == SOUND and QUIET * row[signs.PEAK] < heart.height)
            quiet[window] += is_quiet
            _take_quarter(heart, rules, row, state, is_quiet, beats, events)
    is_open = False
    for kind in range(MARKED):
        is_open |= heart.events[kind].is_open > 0
    return heart.beats_out, heart.events_out, is_open


@borrowing
def close_all(hearts: NDArray[np.void], events: NDArray[np.void]) -> int:
    """Give the events that are open, and count them."""
    heart = hearts[0]
    heart.events_out = 0
    for kind in range(MARKED):
        _close(heart, heart.events[kind], events)
    return int(heart.events_out)


@borrowing
def _take_quarter(
    heart: Record,
    rules: Record,
    row: Integers,
    state: int,
    is_quiet: bool,
    beats: NDArray[np.void],
    events: NDArray[np.void],
) -> None:
    is_sound = state == SOUND
    peak = row[signs.PEAK] if is_sound else 0
    rhythm = row[signs.VENTRICULAR_RHYTHM] if STILL * peak > heart.height else NO_SIGN
    noisy_above = NOISY_RUN_ABOVE if rhythm > RUN_STARTS_ABOVE else NOISY_ABOVE
    is_hidden = not is_quiet and (not is_sound or row[signs.NOISE] > noisy_above)
    if is_hidden:
        heart.sure = 0
    strongest = NO_SIGN
    for step in range(STEPS):
        sign = row[signs.BEAT + step] if is_sound else NO_SIGN
        own_peak = max(peak, heart.last_peak)
        least = BEAT_ABOVE
        if SMALL * own_peak < heart.height:
            is_known = heart.count >= FIRST_BEATS // 2 and heart.now < heart.armed_until
            least = -NO_SIGN if is_known else SMALL_BEAT_ABOVE
        if heart.last > max(heart.before, least) and heart.last >= sign:
            # The top of the parabola through three steps places the beat between them.
            fall = 2 * heart.last - heart.before - sign
            time = heart.now - STEP + STEP * (heart.last - heart.before) // fall
            if not heart.count or time - _beat_time(heart, 0) >= rules.refractory:
                _take_beat(heart, rules, time, own_peak, rhythm, beats, events)
        strongest = max(strongest, heart.last)
        heart.before, heart.last, heart.now = heart.last, sign, heart.now + STEP
        heart.last_kind = row[signs.VENTRICULAR_BEAT + 2 * step // STEPS]
    heart.last_peak = peak
    if is_hidden or not is_sound:
        heart.sure = 0
    _follow_flutter(heart, rules, rhythm, events)
    is_hidden |= rhythm > RUN_STARTS_ABOVE
    _follow_pause(heart, rules, state, peak, strongest, is_hidden, events)
    for kind in range(BRADYCARDIA, MARKED):
        hold = rules.run_hold if kind == VENTRICULAR else rules.rate_hold
        if heart.now - heart.events[kind].end > hold:
            _close(heart, heart.events[kind], events)


@borrowing
def _beat_time(heart: Record, back: int) -> int:
    time: int = heart.times[(heart.count - 1 - back) % MOST_BEATS]
    return time


@borrowing
def _take_beat(
    heart: Record,
    rules: Record,
    time: int,
    peak: int,
    rhythm: int,
    beats: NDArray[np.void],
    events: NDArray[np.void],
) -> None:
    pause = heart.events[PAUSE]
    if SMALL * peak < heart.height:  # the lead has shrunk, and may have hidden beats
        heart.calm_odds = DOUBTFUL
    if pause.is_open or _is_paused(heart, rules, time):
        _hold(heart, PAUSE, heart.calm, time, heart.calm_odds, events)
        _close(heart, pause, events)
        heart.sure *= heart.calm_odds > 0  # a loose lead is no interval
    interval = time - _beat_time(heart, 0) if heart.sure else 0
    if interval:
        heart.armed_until = time + rules.armed
    heart.calm, heart.calm_odds = time, -NO_SIGN
    heart.times[heart.count % MOST_BEATS] = time
    heart.count, heart.sure = heart.count + 1, heart.sure + 1
    odds = max(heart.last_kind - (KIND_SHARE * heart.usual >> 3), rhythm)
    if interval and not heart.events[VENTRICULAR].is_open:
        pace = PER_LOGIT // 2 if heart.count < FIRST_BEATS else 1
        heart.usual += pace if heart.last_kind - USUAL_KIND > heart.usual else -pace
    is_ventricular = odds > VENTRICULAR_BEAT_ABOVE
    heart.run = heart.run + 1 if is_ventricular else 0
    if SMALL * peak < heart.height or (interval and not heart.height):
        heart.height = peak
    elif interval:  # it falls fast and rises slowly, so that it is that of the smaller beats
        rise = 0 if is_ventricular else 1 + (heart.height >> 5)
        heart.height += min((peak - heart.height) >> 2, rise)
    beat = beats[heart.beats_out]
    beat.time, beat.interval, beat.is_ventricular = time, interval, is_ventricular
    heart.beats_out += 1
    for kind in range(BRADYCARDIA, MARKED):
        enough = (heart.run if kind == VENTRICULAR else heart.sure) >= rules.beats[kind]
        if enough and _has_rate(heart, rules.beats[kind], rules.spans[kind], kind == BRADYCARDIA):
            _follow_rate(heart, rules, kind, odds if kind == VENTRICULAR else heart.last, events)


@borrowing
def _follow_rate(
    heart: Record, rules: Record, kind: int, odds: int, events: NDArray[np.void]
) -> None:
    """The mean has the rate. The event starts and ends with intervals that have it themselves."""
    event, back = heart.events[kind], rules.beats[kind] - 1
    if event.is_open and not _is_at_rate(heart, rules, kind, 0):
        return
    while back > 1 and (
        _beat_time(heart, back) < event.end
        if event.is_open
        else not _is_at_rate(heart, rules, kind, back - 1)
    ):
        back -= 1
    start, end = _beat_time(heart, back), _beat_time(heart, 0)
    event.intervals, event.beating = event.intervals + back, event.beating + end - start
    _hold(heart, kind, start, end, odds, events)


@borrowing
def _is_at_rate(heart: Record, rules: Record, kind: int, back: int) -> bool:
    taken = (_beat_time(heart, back) - _beat_time(heart, back + 1)) * (rules.beats[kind] - 1)
    return bool(taken > rules.spans[kind] if kind == BRADYCARDIA else taken < rules.spans[kind])


@borrowing
def _has_rate(heart: Record, count: int, span: int, is_slow: bool) -> bool:
    """Take the mean, in which one long interval counts only so much: a pause is no bradycardia."""
    taken, longest = 0, LONGEST_SHARE * span // (10 * (count - 1))
    for back in range(count - 1):
        interval = _beat_time(heart, back) - _beat_time(heart, back + 1)
        taken += min(interval, longest) if is_slow else interval
    return taken > span if is_slow else taken < span


@borrowing
def _follow_flutter(heart: Record, rules: Record, rhythm: int, events: NDArray[np.void]) -> None:
    event = heart.events[VENTRICULAR]
    if not heart.flutter:
        heart.flutter_start = heart.now - QUARTER
    change = QUARTER if rhythm > RUN_STARTS_ABOVE else -2 * QUARTER
    heart.flutter = min(max(heart.flutter + change, 0), rules.flutter)
    if heart.flutter == rules.flutter or (event.is_open and rhythm > RUN_LASTS_ABOVE):
        _hold(heart, VENTRICULAR, heart.flutter_start, heart.now, rhythm, events)
        heart.armed_until = heart.now + rules.armed


@borrowing
def _follow_pause(
    heart: Record,
    rules: Record,
    state: int,
    peak: int,
    strongest: int,
    is_hidden: bool,
    events: NDArray[np.void],
) -> None:
    pause = heart.events[PAUSE]
    if state != SOUND or STILL * peak >= heart.height:
        heart.still = heart.now
    if is_hidden:
        heart.calm_odds = DOUBTFUL
        if pause.is_open and heart.now - pause.end <= rules.run_hold:
            return  # it goes on after a brief break
        if pause.is_open:  # a loose lead raises one pause, and not many
            heart.armed_until = 0
        elif state == SOUND and heart.now < heart.armed_until:  # the heart may stop within noise
            heart.armed_until += QUARTER
        _close(heart, pause, events)
        heart.calm = heart.now
        return
    if state == FLAT or heart.now - heart.still >= rules.still:
        heart.calm_odds = DOUBTFUL
    elif heart.now - heart.calm > 2 * QUARTER and heart.last < strongest:  # between the beats
        heart.calm_odds = min(heart.calm_odds, -strongest)
    # The last step may yet turn out to be a beat.
    if _is_paused(heart, rules, heart.now - STEP):
        _hold(heart, PAUSE, heart.calm, heart.now, heart.calm_odds, events)


@borrowing
def _is_paused(heart: Record, rules: Record, time: int) -> bool:
    return bool(time - heart.calm >= rules.pause and heart.calm < heart.armed_until)


@borrowing
def _hold(
    heart: Record, kind: int, start: int, end: int, odds: int, events: NDArray[np.void]
) -> None:
    """Note that an event goes on, or raise it."""
    event = heart.events[kind]
    if event.is_open:
        event.end, event.odds = end, odds if kind == PAUSE else max(odds, event.odds)
    else:
        event.kind, event.start, event.end = kind, max(start, event.end), end
        event.odds, event.is_open, event.raised = odds, 1, heart.now
        _give(heart, event, events)


@borrowing
def _close(heart: Record, event: Record, events: NDArray[np.void]) -> None:
    if event.is_open:
        event.is_open = 0
        _give(heart, event, events)
        event.intervals = event.beating = 0


@borrowing
def _give(heart: Record, event: Record, events: NDArray[np.void]) -> None:
    event.known = heart.now
    events[heart.events_out] = event
    heart.events_out += 1

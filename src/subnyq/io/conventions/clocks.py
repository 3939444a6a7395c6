"""Dates and times of day, written as text."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from subnyq.arrays import Doubles

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"(?i:{'|'.join(_MONTHS)})[a-z]*"
_DATE = rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|(?:\d\d?[- ]{_MONTH}|{_MONTH} \d\d?,?)[- ]\d{{2,4}}"
_TIME = (
    r"(?:(?P<hours>\d+):)?(?P<minutes>\d\d?):(?P<seconds>\d\d)(?:[.,:](?P<fraction>\d+))?"
    r" ?(?P<half>[AaPp][Mm])?"
)
CLOCK = re.compile(rf"\[?(?:(?P<date>{_DATE}),?[T ]+)?{_TIME} ?(?:Z|UTC|[-+]\d\d:?(?:\d\d)?)?\]?")
EPOCH = datetime(1970, 1, 1)
_DAY_S = 86_400


def read_moment(text: str, day_first: bool | None = None) -> datetime | None:
    """The date and time in `text`, as its writer's clock showed them. None if in doubt."""
    return place_moment(text, None, day_first)


def place_moment(text: str, since: datetime | None, day_first: bool | None) -> datetime | None:
    """The same, where a date that is missing or in doubt is the first one from `since` on."""
    day, time = re.search(_DATE, text), re.search(_TIME, text)
    if not time or not (time["hours"] or (day and not time["fraction"])):
        return None
    parts = [int(time[part]) for part in ("hours", "minutes", "seconds") if time[part]]
    hours, minutes, seconds = [*parts, 0][:3]
    if time["half"]:
        hours = hours % 12 + 12 * (time["half"].lower() == "pm")
    elapsed_s = 3600 * hours + 60 * minutes + seconds + float(f"0.{time['fraction'] or 0}")
    if elapsed_s >= _DAY_S:
        return None
    days = _days(day[0], day_first) if day else {since.toordinal()} if since else set()
    moments = sorted(datetime.fromordinal(each) + timedelta(seconds=elapsed_s) for each in days)
    if since and (len(moments) > 1 or not day):
        moments = [each for each in moments if each >= since][:1]
    return moments[0] if len(moments) == 1 else None


def clock_moduli_s(stamp: str) -> list[float]:
    """When a clock that writes `stamp` begins again: with the hour, or after twelve."""
    parts = CLOCK.fullmatch(stamp)
    if not parts or parts["date"]:
        return []
    return [_DAY_S / 2] if parts["hours"] else [3600.0]


class Clock:
    """Turns successive Arrow columns of time stamps into seconds, NaN where there is none."""

    def __init__(self, first_stamp: str) -> None:
        self._iso = bool(
            re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d([.,]\d+)?([-+Z]\S*)?$", first_stamp)
        )
        self._zone = "UTC" if re.search(r":.*[-+Z]", first_stamp) else None
        first = CLOCK.fullmatch(first_stamp)
        # After a date, 10:25 is a time of day.
        self._lacks_seconds = first and first["date"] and not (first["hours"] or first["fraction"])
        self._date = ""
        self._day = 0
        self._last_s = 0.0

    def __call__(self, stamps: Any) -> Doubles:
        import pyarrow as pa
        from pyarrow import compute

        stamps = compute.ascii_trim(stamps.combine_chunks(), " '")
        if self._iso:
            moments = compute.replace_substring(stamps, ",", ".").cast(
                pa.timestamp("ns", self._zone)
            )
            since = moments.to_numpy(zero_copy_only=False) - np.datetime64(EPOCH)
            return np.asarray(since / np.timedelta64(1, "s"))
        parts = compute.extract_regex(stamps, f"^{CLOCK.pattern}$")

        def number(name: str, prefix: str = "0") -> Doubles:
            text = compute.binary_join_element_wise(prefix, compute.struct_field(parts, name), "")
            return np.asarray(text.cast(pa.float64()).to_numpy(zero_copy_only=False))

        half = compute.ascii_lower(parts.field("half"))
        morning, evening = (np.asarray(compute.equal(half, each)) for each in ("am", "pm"))
        hours, minutes, seconds = map(number, ("hours", "minutes", "seconds"))
        if self._lacks_seconds:
            hours, minutes, seconds = minutes, seconds, 0 * seconds
        hours = np.where(morning | evening, hours % 12 + 12 * evening, hours)
        seconds = 3600 * hours + 60 * minutes + seconds + number("fraction", "0.")
        valid = np.isfinite(seconds)
        if valid.any():
            seconds[valid] += _DAY_S * self._count_days(
                parts.field("date").filter(valid), seconds[valid]
            )
        return np.asarray(seconds)

    def _count_days(self, dates: Any, seconds: Doubles) -> Doubles:
        """The day of each row. A new one begins with a new date, or else at midnight."""
        from pyarrow import compute

        steps = (np.diff(seconds, prepend=self._last_s) < -_DAY_S / 2).astype(float)
        encoded = compute.run_end_encode(dates)
        firsts = [0, *encoded.run_ends.to_pylist()[:-1]]
        for first, text in zip(firsts, encoded.values.to_pylist(), strict=True):
            if text != self._date:
                # Whether the day or the month comes first, the nearest later date is the one.
                before = _days(self._date) or {EPOCH.toordinal()}
                later = [new - old for new in _days(text) for old in before if new > old]
                steps[first], self._date = min(later, default=-1), text
        days: Doubles = self._day + np.cumsum(steps)
        self._day, self._last_s = int(days[-1]), float(seconds[-1])
        return days


def _days(text: str, day_first: bool | None = None) -> set[int]:
    """The ordinals of the dates that `text` may mean."""
    if not text:
        return set()
    numbers = list(map(int, re.findall(r"\d+", text)))
    if month := re.search(_MONTH, text):
        numbers.insert(1, _MONTHS.index(month[0][:3].lower()) + 1)
        day_first = True
    first, second, third = numbers
    if first > 31:
        readings = [(first, second, third)]
    else:
        year = third + 2000 * (third < 100)
        readings = [] if day_first is False else [(year, second, first)]
        if not day_first and "." not in text:  # Nobody who writes dots puts the month first.
            readings.append((year, first, second))
    days = set()
    for reading in readings:
        with suppress(ValueError):
            days.add(date(*reading).toordinal())
    return days

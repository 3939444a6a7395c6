"""One text file: its signals, their units, and their rows in time."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from subnyq.errors import SubnyqError, naming
from subnyq.io.channels import sensor_of
from subnyq.io.conventions.headings import (
    is_counter,
    is_time,
    name_columns,
    name_signals,
    names_given,
    rename_as_axes,
    sensor_named,
    split_unit,
)
from subnyq.io.conventions.titles import read_title
from subnyq.io.conventions.vendors import find_vendor
from subnyq.io.limits import check_rate, check_size
from subnyq.io.options import Options, missing_rate
from subnyq.io.text.counters import count_timebase
from subnyq.io.text.courses import keeps_rising, names_turns
from subnyq.io.text.rows import Rows
from subnyq.io.text.sensor_rows import SensorRows, find_turns, take_turn
from subnyq.io.text.sniffing import sniff
from subnyq.io.text.spool import Spool
from subnyq.io.text.time_columns import (
    TimeColumn,
    find_times,
    guess_unit,
    is_clock,
    rises,
    unpack_times_of_day,
)
from subnyq.io.text.timing.stamps import put_in_order, rescale, step_per_row, unwrap
from subnyq.io.text.timing.timebase import Timebase, fit_timebase
from subnyq.io.units import is_known_unit, time_unit


def stem(path: Path) -> str:
    """`night.csv.gz` is `night`."""
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def _has_rate(tracks: list[SensorRows], rate_hz: float) -> bool:
    return any(math.isclose(rate_hz, each.timebase.rate_hz, rel_tol=0.01) for each in tracks)


class Table:
    """One file. Its head is read at once, and its rows when first asked for.

    If it `is_alone`, and not one of a folder's, `--channel` speaks of its columns only.
    """

    def __init__(self, path: Path, options: Options, *, is_alone: bool = False) -> None:
        self.path = path
        self.notes: list[str] = []
        self._dialect = dialect = sniff(path)
        vendor = find_vendor(dialect.title, dialect.header)
        described = vendor.describe(dialect.title, stem(path), len(dialect.filled))
        title = read_title(dialect.title)
        self._title = title = replace(title, start=described.start or title.start)
        header = dialect.header
        if len(described.headings) > dialect.filled[-1]:
            header = described.headings
        self.is_named = bool(header)
        headings = header or self._name_columns(options)
        headings = headings + [""] * (dialect.filled[-1] + 1 - len(headings))

        if is_alone and header and not vendor.name:
            headings = rename_as_axes(headings, options.channel)
        known = [
            described.columns.get(column) or vendor.column(split_unit(heading)[0], stem(path))
            for column, heading in enumerate(headings)
        ]
        unit = title.unit or options.only_unit
        named = name_signals(headings, stem(path), unit, known)
        if sensor_named(stem(path)) == "gravity" and self._keeps_its_length(named):
            named = name_signals(headings, "gravity", unit, known)
        signals = [each for each in named if each in dialect.filled and not is_clock(dialect, each)]
        bare = [
            column
            for column in dialect.filled
            if signals != [column]
            and not (known[column].unit or is_known_unit(split_unit(headings[column])[1]))
        ]

        times = find_times(dialect, headings, bare)
        self.time = times[0] if times else None
        self.is_dated = bool(self.time and self.time.is_dated)
        # A date in words is on the wearer's own clock, and a count of seconds is in UTC.
        starts = [each.start(title) for each in sorted(times, key=lambda each: not each.is_clock)]
        self.start = next(filter(None, [*starts, title.start]), None)

        timing = {each.column for each in times}
        dated = {each.column for each in times if each.is_dated}
        self.signals = {
            column: (named[column][0], named[column][1] or title.unit)
            for column in signals
            if column not in timing
        }
        self.notes += [
            f"the column {named[each.column][0]} keeps rising like a counter, and was left out"
            for each in times[1:]
            if each.column in signals
            and not each.is_dated
            and not is_counter(headings[each.column])
        ]
        self._counts = [known[column] for column in self.signals]
        self._stated_hz = described.rate_hz or title.rate_of(
            [(name, stated or unit) for name, stated in self.signals.values()]
        )
        self._rate_hz = self._stated_hz or options.rate
        self._check_words(named, options)
        self._check_turns([each for each in bare if each in signals and each not in dated])
        check_size(len(self.signals), 1, path)

    @cached_property
    def tracks(self) -> list[SensorRows]:
        """The file's one parse."""
        if self._rate_hz is not None:
            check_rate(self._rate_hz, self.path)
        with naming(self.path), self._doubting_the_clock():
            everything = list(range(len(self.signals)))
            if self.time and self._rate_hz and self.time.is_counter(self._rate_hz):
                counts, values = self._parse()
                tracks = [SensorRows(everything, values, count_timebase(counts, self._rate_hz))]
            elif self.time and (self.is_dated or self._rate_hz):
                tracks = self._stamped_tracks(self.time)
            elif self._rate_hz:
                _, values = self._parse()
                timebase = Timebase.unstamped(len(values), self._rate_hz)
                tracks = [SensorRows(everything, values, timebase)]
            elif self._title.rates:
                raise SubnyqError(
                    "its title leaves open which sample rate is this table's. "
                    "Pass --rate with its samples a second."
                )
            else:
                raise missing_rate(self.path, has_unit=any(u for _, u in self.signals.values()))
        for track in tracks:
            check_rate(track.timebase.rate_hz, self.path)
            self.notes += track.timebase.notes
        return tracks

    @property
    def first_s(self) -> float:
        return min(track.timebase.first_s for track in self.tracks)

    @property
    def last_s(self) -> float:
        return max(track.last_s for track in self.tracks)

    @contextmanager
    def _doubting_the_clock(self) -> Iterator[None]:
        """A column that was taken for time only because it rises may be something else."""
        try:
            yield
        except SubnyqError as error:
            if not self.time or self.time.is_named or "backwards" not in str(error):
                raise
            raise SubnyqError(
                f"{error} If column {self.time.column + 1} is no clock or counter, remove it."
            ) from error

    def _parse(self) -> tuple[Spool[np.float64], Spool[np.float32]]:
        stamps, values = Spool(np.float64), Spool(np.float32, len(self.signals))
        scales, offsets = np.array([(each.scale, each.offset) for each in self._counts]).T
        are_counts = np.any(scales != 1)
        rows = Rows(self._dialect, self.time, list(self.signals))
        for times, block in rows:
            values.append(block * scales + offsets if are_counts else block)
            if times is not None:
                stamps.append(times)
        check_size(len(self.signals), len(values), self.path)
        if rows.footer:
            self.notes.append(f"line {rows.footer[0]} and any after it are no rows: left out")
        return stamps, values

    def _stamped_tracks(self, time: TimeColumn) -> list[SensorRows]:
        stamps, values = self._parse()
        if not time.unit_s and (unit_s := unpack_times_of_day(stamps)):
            time = replace(time, unit_s=unit_s)
            self.notes.append("the time column was read as hours, minutes and seconds")
        self.notes += unwrap(stamps, time.moduli)
        step = step_per_row(stamps)
        if unit_s := time.stated_unit(step, self._rate_hz):
            tracks = self._fit(time, stamps, values, unit_s, self._rate_hz)
        elif self._rate_hz and step:
            tracks = self._fit_to_rate(time, stamps, values, step, self._rate_hz)
        else:
            unit = guess_unit(step, None)
            tracks = self._fit(time, stamps, values, time_unit(unit), self._rate_hz)
            if step:
                time.check_guess(unit, max(track.timebase.rate_hz for track in tracks))
            self.notes.append(f"the time column has no unit, and was read in {unit}")
        stated = self._stated_hz
        if stated and not _has_rate(tracks, stated):
            found = tracks[0].timebase.rate_hz
            self.notes.append(f"the title says {stated:g} Hz, but the stamps give {found:g} Hz")
        return tracks

    def _fit_to_rate(
        self,
        time: TimeColumn,
        stamps: Spool[np.float64],
        values: Spool[np.float32],
        step: float,
        rate_hz: float,
    ) -> list[SensorRows]:
        """Stamps of no stated unit take the one that gives the rate, and keep their gaps."""

        def fit(unit_s: float, stated_hz: float | None) -> list[SensorRows]:
            # Fitting rescales the stamps and may sort the rows, and another fit may follow.
            return self._fit(time, stamps.copy(), values.copy(), unit_s, stated_hz)

        unit = guess_unit(step, rate_hz)
        # Loss lengthens the mean step, and sensors that take turns shorten it.
        if 0.1 < step * time_unit(unit) * rate_hz < 4:
            with suppress(SubnyqError):
                if _has_rate(tracks := fit(time_unit(unit), rate_hz), rate_hz):
                    self.notes.append(f"the time column has no unit, and was read in {unit}")
                    return tracks
        # In a power of ten, the stamps still show what they were rounded to.
        unit_s = 10.0 ** -round(math.log10(step * rate_hz))
        try:
            tracks = fit(unit_s, None)
        except SubnyqError:
            fit(1 / (step * rate_hz), rate_hz)  # This names any fault that is not the unit's.
            tracks = []
        # A rising column that keeps no pace may be no clock at all.
        if len(tracks) != 1 or (tracks[0].timebase.knots and not time.is_named):
            raise SubnyqError(
                f"column {time.column + 1} has no unit, and the rate doesn't tell it. Write its "
                "times in seconds under `time (s)`, or remove the column if it holds none."
            )
        timebase = tracks[0].timebase
        stretch = timebase.rate_hz / rate_hz
        self.notes.append(
            f"column {time.column + 1} has no unit, and was read as {1 / (stretch * unit_s):,.5g} "
            f"ticks a second to give {rate_hz:g} Hz"
        )
        if timebase.knots:
            return fit(stretch * unit_s, rate_hz)
        timebase = replace(timebase, rate_hz=rate_hz, first_s=stretch * timebase.first_s)
        return [replace(tracks[0], timebase=timebase)]

    def _fit(
        self,
        time: TimeColumn,
        stamps: Spool[np.float64],
        values: Spool[np.float32],
        unit_s: float,
        rate_hz: float | None,
    ) -> list[SensorRows]:
        rescale(stamps, unit_s)
        turns = find_turns(values, [sensor_of(name) or name for name, _ in self.signals.values()])
        tracks = []
        for signals in turns:
            own = (stamps, values) if len(turns) == 1 else take_turn(stamps, values, signals)
            self.notes += [note for note in put_in_order(*own) if note not in self.notes]
            printed_s = time.last_digit * unit_s
            tracks.append(SensorRows(signals, own[1], fit_timebase(own[0], printed_s, rate_hz)))
        return tracks

    def _keeps_its_length(self, named: dict[int, tuple[str, str]]) -> bool:
        """Whether the acceleration is gravity alone, which turns but never grows."""
        axes = [column for column, (name, _) in named.items() if sensor_of(name) == "acc"]
        if len(axes) != 3 or not set(axes) <= set(self._dialect.filled):
            return False
        lengths = np.linalg.norm([self._dialect.numbers(each) for each in axes], axis=0)
        lengths = lengths[np.isfinite(lengths)]
        return bool(len(lengths) and lengths.std() < 0.002 * lengths.mean())

    def _check_turns(self, bare: list[int]) -> None:
        dialect = self._dialect
        in_words = set(range(len(dialect.rows[0]))) - set(dialect.filled)
        for column in sorted({*in_words, *bare}):
            if names_turns(dialect, column, list(self.signals)):
                raise SubnyqError(
                    f"{self.path}: column {column + 1} names a different signal from row to row. "
                    "Give each signal its own column, or its own file."
                )

    def _check_words(self, named: dict[int, tuple[str, str]], options: Options) -> None:
        """Columns of words are left out, unless the signals would be wrong without them."""
        dialect = self._dialect
        for column in set(range(len(dialect.rows[0]))) - set(dialect.filled):
            cells = {row[column] for row in dialect.rows}
            if len({sensor_named(cell) for cell in cells} - {""}) > 1:
                raise SubnyqError(
                    f"{self.path}: column {column + 1} names a different sensor from row to row. "
                    "Give each sensor its own columns, or its own file in one folder."
                )
            name, unit = named.get(column, ("", ""))
            if not unit and not sensor_of(name):
                continue
            if options.channel is None and any(re.search(r"\d", cell) for cell in cells):
                raise SubnyqError(
                    f"{self.path}: the column {name} holds no plain numbers. Save them with no "
                    "units or thousands separators, or choose other columns with --channel."
                )
            self.notes.append(f"the column {name} holds no plain numbers, and was left out")

    def _name_columns(self, options: Options) -> list[str]:
        """For a file with no header: the names given, around any column that is plainly time."""
        dialect, names = self._dialect, names_given(options.channel)
        columns, unnamed = dialect.filled, "time"
        if len(names) != len(columns) or (is_clock(dialect, columns[0]) and not is_time(names[0])):
            columns = [each for each in columns if not is_clock(dialect, each)]
            if len(columns) > 1 and columns == dialect.filled:
                if rises(dialect, columns[0]):
                    columns = columns[1:]
                elif keeps_rising(dialect, columns[0], is_likely=False):
                    columns, unnamed = columns[1:], "counter"
            names = name_columns(len(columns), options.channel, self.path)
        if self._title.lead and len(columns) == 1 and not names_given(options.channel):
            names = [self._title.lead]
        if sum(map(is_time, names)) == len(names):
            raise SubnyqError(f"{self.path}: has times but no signal. Check --channel.")
        headings = dict.fromkeys(dialect.filled, unnamed) | dict(zip(columns, names, strict=True))
        return [headings.get(column, "") for column in range(dialect.filled[-1] + 1)]

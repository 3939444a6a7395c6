"""One text file: its signals, their units, and their rows in time."""

import math
import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from subnyq.errors import SubnyqError, naming
from subnyq.io.channels import sensor_of
from subnyq.io.conventions.headings import (
    is_time,
    name_columns,
    name_signals,
    names_given,
    sensor_named,
    split_unit,
)
from subnyq.io.conventions.titles import read_title
from subnyq.io.conventions.vendors import find_vendor
from subnyq.io.limits import check_rate, check_size
from subnyq.io.options import Options, missing_rate
from subnyq.io.text.rows import Rows
from subnyq.io.text.sensor_rows import SensorRows, find_turns, take_turn
from subnyq.io.text.sniffing import sniff
from subnyq.io.text.spool import Spool
from subnyq.io.text.time_columns import TimeColumn, find_times, is_clock, rises
from subnyq.io.text.timing.stamps import put_in_order, rescale, step_per_row, unwrap
from subnyq.io.text.timing.timebase import Timebase, fit_timebase


def stem(path: Path) -> str:
    """`night.csv.gz` is `night`."""
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


class Table:
    """One file. Its head is read at once, and its rows when first asked for."""

    def __init__(self, path: Path, options: Options) -> None:
        self.path = path
        self.notes: list[str] = []
        self._dialect = dialect = sniff(path)
        vendor = find_vendor(dialect.title, dialect.header)
        described = vendor.describe(dialect.title, stem(path), len(dialect.filled))
        title = read_title(dialect.title)
        self._title = title = replace(title, start=described.start or title.start)
        self._rate_hz = described.rate_hz or title.rate_hz or options.rate
        header = dialect.header
        if len(described.headings) > dialect.filled[-1]:
            header = described.headings
        self.is_named = bool(header)
        headings = header or self._name_columns(options)
        headings = headings + [""] * (dialect.filled[-1] + 1 - len(headings))

        times = find_times(dialect, headings)
        self.time = times[0] if times else None
        # A date in words is on the wearer's own clock, and a count of seconds is in UTC.
        starts = [each.start(title) for each in sorted(times, key=lambda each: not each.is_clock)]
        self.start = next(filter(None, [*starts, title.start]), None)

        known = [
            described.columns.get(column) or vendor.column(split_unit(heading)[0], stem(path))
            for column, heading in enumerate(headings)
        ]
        unit = title.unit or options.only_unit
        named = name_signals(headings, stem(path), unit, known)
        self.signals = {
            column: (name, unit or title.unit)
            for column, (name, unit) in named.items()
            if column in dialect.filled and not is_clock(dialect, column)
        }
        self._counts = [known[column] for column in self.signals]
        self._check_words(named, options)
        check_size(len(self.signals), 1, path)

    @cached_property
    def tracks(self) -> list[SensorRows]:
        """The file's one parse."""
        if self._rate_hz is not None:
            check_rate(self._rate_hz, self.path)
        with naming(self.path):
            if self.time:
                tracks = self._stamped_tracks(self.time)
            elif self._rate_hz:
                _, values = self._parse()
                timebase = Timebase.unstamped(len(values), self._rate_hz)
                tracks = [SensorRows(list(range(len(self.signals))), values, timebase)]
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
        self.notes += unwrap(stamps, time.moduli)
        unit_s, note = time.find_unit(step_per_row(stamps), self._rate_hz)
        self.notes += [note] if note else []
        rescale(stamps, unit_s)
        turns = find_turns(values, [sensor_of(name) or name for name, _ in self.signals.values()])
        tracks = []
        for signals in turns:
            own = (stamps, values) if len(turns) == 1 else take_turn(stamps, values, signals)
            self.notes += put_in_order(*own)
            printed_s = time.last_digit * unit_s
            tracks.append(
                SensorRows(signals, own[1], fit_timebase(own[0], printed_s, self._rate_hz))
            )
        rates = [track.timebase.rate_hz for track in tracks]
        stated = self._title.rate_hz
        if stated and not any(math.isclose(stated, each, rel_tol=0.01) for each in rates):
            self.notes.append(f"the title says {stated:g} Hz, but the stamps give {rates[0]:g} Hz")
        return tracks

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
        columns = dialect.filled
        if len(names) != len(columns) or (is_clock(dialect, columns[0]) and not is_time(names[0])):
            columns = [each for each in columns if not is_clock(dialect, each)]
            if len(columns) > 1 and columns == dialect.filled and rises(dialect, columns[0]):
                columns = columns[1:]
            names = name_columns(len(columns), options.channel, self.path)
        if self._title.lead and len(columns) == 1 and not names_given(options.channel):
            names = [self._title.lead]
        if sum(map(is_time, names)) == len(names):
            raise SubnyqError(f"{self.path}: has times but no signal. Check --channel.")
        headings = dict.fromkeys(dialect.filled, "time") | dict(zip(columns, names, strict=True))
        return [headings.get(column, "") for column in range(dialect.filled[-1] + 1)]

"""Delimited text, as devices, apps and spreadsheets write it."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from subnyq.arrays import Floats
from subnyq.errors import SubnyqError, naming
from subnyq.io.channels import Channel, sensor_of
from subnyq.io.grid import Grid
from subnyq.io.headings import is_time, name_columns, name_signals, names_given
from subnyq.io.limits import check_rate, check_size
from subnyq.io.options import Options, missing_rate
from subnyq.io.rows import Rows
from subnyq.io.sniffing import sniff
from subnyq.io.source import Unlabelled, stretches
from subnyq.io.stamped import StampedRows
from subnyq.io.time_columns import find_times, is_clock, rises
from subnyq.io.titles import read_title

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".gz")


def stem(path: Path) -> str:
    """`night.csv.gz` is `night`."""
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


class Table:
    """One file. Its head is read at once, and its rows when first asked for."""

    def __init__(self, path: Path, options: Options) -> None:
        self.path = path
        self._layout = layout = sniff(path)
        self._title = title = read_title(layout.title)
        self._rate_hz = title.rate_hz or options.rate
        self.is_named = bool(layout.header)
        headings = layout.header or self._headings(options)
        times = find_times(layout, headings, self._rate_hz)
        self.time = times[0] if times else None
        # A date in words is on the wearer's own clock, and a count of seconds is in UTC.
        starts = [each.start for each in sorted(times, key=lambda each: bool(each.unit_s))]
        self.start = next(filter(None, [*starts, title.start]), None)
        self.notes = [self.time.note] if self.time and self.time.note else []
        named = name_signals(headings, stem(path), title.unit or options.only_unit)
        self.signals = {
            column: (name, unit or title.unit)
            for column, (name, unit) in named.items()
            if column in layout.filled and not is_clock(layout, column)
        }
        self.notes += [
            f"the column {name} holds no plain numbers, and was left out"
            for column, (name, unit) in named.items()
            if column not in layout.filled and (unit or sensor_of(name))
        ]
        check_size(len(self.signals), 1, path)

    @cached_property
    def rows(self) -> StampedRows:
        """The file's one parse."""
        if not self.time:
            if self._rate_hz is None:
                raise missing_rate(self.path, has_unit=any(u for _, u in self.signals.values()))
            check_rate(self._rate_hz, self.path)
        parsed = Rows(self._layout, self.time, list(self.signals))
        with naming(self.path):
            rows = StampedRows(parsed, None if self.time else self._rate_hz)
        check_rate(rows.rate_hz, self.path)
        if parsed.footer:
            self.notes.append(f"line {parsed.footer[0]} and any after it are no rows: left out")
        return rows

    @property
    def first_s(self) -> float:
        return self.rows.pieces[0].first_s

    @property
    def last_s(self) -> float:
        return self.rows.pieces[-1].last_s

    def _headings(self, options: Options) -> list[str]:
        """For a file with no header: the names given, around any column that is plainly time."""
        layout, names = self._layout, names_given(options.channel)
        columns = layout.filled
        if len(names) != len(columns) or (is_clock(layout, columns[0]) and not is_time(names[0])):
            columns = [each for each in columns if not is_clock(layout, each)]
            if len(columns) > 1 and columns == layout.filled and rises(layout, columns[0]):
                columns = columns[1:]
            names = name_columns(len(columns), options.channel, self.path)
        if self._title.lead and len(columns) == 1 and not names_given(options.channel):
            names = [self._title.lead]
        if sum(map(is_time, names)) == len(names):
            raise SubnyqError(f"{self.path}: has times but no signal. Check --channel.")
        headings = dict(zip(columns, names, strict=True))
        return [headings.get(column, "time") for column in range(layout.filled[-1] + 1)]


class TextSource(Unlabelled):
    """One table, or several on one time axis, each at its own rate."""

    def __init__(self, tables: Sequence[Table], notes: Sequence[str] = ()) -> None:
        self._tables = tables
        earliest = min(tables, key=lambda table: table.first_s)
        end_s = max(table.last_s for table in tables)
        self._grids = [Grid(table.rows, earliest.first_s, end_s) for table in tables]
        self._places = [
            (part, column)
            for part, table in enumerate(tables)
            for column in range(len(table.signals))
        ]
        self.channels = tuple(
            Channel(name, unit, table.rows.rate_hz)
            for table in tables
            for name, unit in table.signals.values()
        )
        self.duration_s = max(
            grid.length / table.rows.rate_hz
            for grid, table in zip(self._grids, tables, strict=True)
        )
        self.start = earliest.start
        self.files = tuple(table.path for table in tables)
        self.notes = (*notes, *dict.fromkeys(note for table in tables for note in table.notes))
        check_size(len(self.channels), self.duration_s, earliest.path)

    def chunks(self, channels: Sequence[int], seconds: float) -> Iterator[list[Floats]]:
        places = [self._places[channel] for channel in channels]
        for start_s, end_s in stretches(self.duration_s, seconds):
            blocks = {}
            for part in {part for part, _ in places}:
                table = self._tables[part]
                first, stop = (round(each * table.rows.rate_hz) for each in (start_s, end_s))
                blocks[part] = self._grids[part].read(first, stop, len(table.signals))
            yield [blocks[part][:, column] for part, column in places]

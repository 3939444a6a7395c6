"""Parsing a table's rows with Arrow, a block at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from subnyq.arrays import Doubles, Floats
from subnyq.errors import SubnyqError
from subnyq.io.cells import is_comment, open_text, split_cells
from subnyq.io.clocks import Clock
from subnyq.io.sniffing import MISSING, Layout, is_row, plain
from subnyq.io.time_columns import TimeColumn

_BLOCK_CHARACTERS = 1 << 20
_LONGEST_FOOTER_LINES = 20


class Rows:
    """Yields blocks of times in seconds, or None, and values shaped (rows, signals)."""

    def __init__(self, layout: Layout, time: TimeColumn | None, signals: Sequence[int]) -> None:
        self._layout, self._time, self._signals = layout, time, signals
        self._clock = Clock(layout.rows[0][time.column]) if time and not time.unit_s else None
        self._width = len(layout.rows[0])
        self.footer: list[int] = []  # the numbers of the lines after the last row

    def __iter__(self) -> Iterator[tuple[Doubles | None, Floats]]:
        layout = self._layout
        with open_text(layout.path) as file:
            for _ in range(layout.first_line):
                file.readline()
            line = layout.first_line + 1
            while text := plain(file.read(_BLOCK_CHARACTERS) + file.readline(_BLOCK_CHARACTERS)):
                block = text.encode()
                try:
                    if self.footer:
                        raise ValueError("only more of the footer may follow")
                    yield self._parse(block, layout.separator)
                except ValueError:
                    yield from self._parse_untidy(text.split("\n"), line)
                line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))

    def _parse(self, block: bytes, separator: str) -> tuple[Doubles | None, Floats]:
        import pyarrow as pa
        from pyarrow import csv

        types = {str(column): pa.float32() for column in self._signals}
        if self._time:
            types[str(self._time.column)] = pa.string() if self._clock else pa.float64()
        table = csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(
                use_threads=False,
                block_size=len(block) + 1,
                column_names=list(map(str, range(self._width))),
            ),
            csv.ParseOptions(delimiter=separator),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                # Without times, an empty row must not pass for a missing sample.
                null_values=[each for each in MISSING if each or self._time],
                strings_can_be_null=True,
                decimal_point=self._layout.decimal_mark,
            ),
        )
        values = np.column_stack([table[str(column)].to_numpy() for column in self._signals])
        if not self._time:
            return None, values
        stamps = table[str(self._time.column)]
        times = self._seconds(stamps)
        timed = np.isfinite(times)
        if timed.all():
            return times, values
        if np.count_nonzero(~timed) > stamps.null_count:
            raise ValueError("a time stamp is unreadable")
        return times[timed], values[timed]

    def _seconds(self, stamps: Any) -> Doubles:
        if self._clock:
            return self._clock(stamps)
        return np.asarray(stamps.to_numpy() * (self._time and self._time.unit_s))

    def _parse_untidy(
        self, lines: list[str], first: int
    ) -> Iterator[tuple[Doubles | None, Floats]]:
        """Arrow takes no comments, padding or ragged rows, so these are cleared away for it."""
        rows = dict(self._tidy(lines, first))
        try:
            if rows:
                yield self._parse("\n".join(rows.values()).encode(), "\t")
        except ValueError:
            for line, row in rows.items():
                try:
                    self._parse(row.encode() + b"\n", "\t")
                except ValueError:
                    raise self._unreadable(line) from None
            raise self._unreadable(first) from None

    def _tidy(self, lines: list[str], first: int) -> Iterator[tuple[int, str]]:
        layout = self._layout
        for number, line in enumerate(lines, first):
            cells = split_cells(line, layout.separator)
            absent = bool(cells) and all(cell in MISSING for cell in cells)
            if not any(cells) or cells == layout.header or (is_comment(cells) and not absent):
                continue
            if absent or (is_row(cells, layout.filled) and not any(cells[self._width :])):
                if self.footer:
                    raise self._unreadable(self.footer[0])
                cells += [""] * self._width
                kept = (cells[each] if each in layout.filled else "" for each in range(self._width))
                yield number, "\t".join(cell or "NA" for cell in kept) + "\n"
            else:
                self.footer.append(number)
                if len(self.footer) > _LONGEST_FOOTER_LINES:
                    raise self._unreadable(self.footer[0])

    def _unreadable(self, line: int) -> SubnyqError:
        # The line is not quoted, since it may name the patient.
        return SubnyqError(
            f"{self._layout.path}, line {line}: is not a row of numbers like those above it. "
            "Correct or remove it."
        )

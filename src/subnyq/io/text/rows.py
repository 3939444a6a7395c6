"""Parsing a table's rows with Arrow, a block at a time."""

from collections.abc import Iterator, Sequence

import numpy as np

from subnyq.arrays import Doubles, Floats
from subnyq.errors import SubnyqError
from subnyq.io.conventions.clocks import Clock
from subnyq.io.text.cells import is_comment, open_text, signed, split_cells
from subnyq.io.text.sniffing import MISSING, Dialect, is_row, plain
from subnyq.io.text.time_columns import TimeColumn

_BLOCK_CHARACTERS = 1 << 20
_LONGEST_FOOTER_LINES = 20


class Rows:
    """Yields blocks of stamps, or None, and values shaped (rows, signals). Empty cells are NaN."""

    def __init__(self, dialect: Dialect, time: TimeColumn | None, signals: Sequence[int]) -> None:
        self._dialect, self._time, self._signals = dialect, time, signals
        self._clock = Clock(time.cells[0]) if time and time.is_clock else None
        self._width = len(dialect.rows[0])
        self.footer: list[int] = []  # the numbers of the lines after the last row

    def __iter__(self) -> Iterator[tuple[Doubles | None, Floats]]:
        dialect = self._dialect
        with open_text(dialect.path) as file:
            for _ in range(dialect.first_line):
                file.readline()
            line = dialect.first_line + 1
            while text := plain(file.read(_BLOCK_CHARACTERS) + file.readline(_BLOCK_CHARACTERS)):
                block = text.encode()
                try:
                    if self.footer:
                        raise ValueError("only more of the footer may follow")
                    yield self._parse(block, dialect.separator)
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
                null_values=[*MISSING, "nan", "NaN"],
                strings_can_be_null=True,
                decimal_point=self._dialect.decimal_mark,
            ),
        )
        values = np.column_stack([table[str(column)].to_numpy() for column in self._signals])
        if not self._time:
            return None, values
        stamps = table[str(self._time.column)]
        times = self._clock(stamps) if self._clock else stamps.to_numpy()
        timed = np.isfinite(times)
        if timed.all():
            return times, values
        if np.count_nonzero(~timed) > stamps.null_count:
            raise ValueError("a time stamp is unreadable")
        # The stamps around a row of empty cells tell whether a sample is missing there.
        kept = timed | np.isfinite(values).any(axis=1)
        return times[kept], values[kept]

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
        dialect = self._dialect
        for number, line in enumerate(lines, first):
            cells = signed(split_cells(line, dialect.separator))
            absent = all(cell in MISSING for cell in cells)
            is_blank = not line.strip(" ") or (absent and (self.footer or self._time))
            if is_blank or cells == dialect.header or (not absent and is_comment(cells)):
                continue
            if absent or (is_row(cells, dialect.filled) and not any(cells[self._width :])):
                if self.footer:
                    raise self._unreadable(self.footer[0])
                cells += [""] * self._width
                kept = (
                    cells[each] if each in dialect.filled else "" for each in range(self._width)
                )
                yield number, "\t".join(cell or "NA" for cell in kept) + "\n"
            else:
                self.footer.append(number)
                if len(self.footer) > _LONGEST_FOOTER_LINES:
                    raise self._unreadable(self.footer[0])

    def _unreadable(self, line: int) -> SubnyqError:
        # The line is not quoted, since it may name the patient.
        return SubnyqError(
            f"{self._dialect.path}, line {line}: is not a row of numbers like those above it. "
            "Correct or remove it."
        )

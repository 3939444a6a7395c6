"""Tables kept as one array a column."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from subnyq.arrays import Flags, Indices


class Columns:
    """A table whose attributes are arrays of one length. Dataclasses declare the usual ones."""

    @classmethod
    def from_columns(cls, columns: Mapping[str, np.ndarray]) -> Self:
        table = object.__new__(cls)
        vars(table).update(columns)
        return table

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the table has no column {name}; it has {', '.join(vars(self))}")

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: slice | Indices | Flags) -> Self:
        return self.from_columns({name: column[rows] for name, column in vars(self).items()})

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self)} rows of {', '.join(vars(self))}>"

    @classmethod
    def join(cls, tables: Sequence[Self]) -> Self:
        filled = [vars(table) for table in tables if len(table)] or [vars(tables[0])]
        return cls.from_columns(
            {name: np.concatenate([table[name] for table in filled]) for name in filled[0]}
        )


def runs(*columns: np.ndarray) -> tuple[Indices, Indices]:
    """Return the starts and stops of the stretches over which no column changes."""
    edges = np.zeros(len(columns[0]) + 1, bool)
    edges[0] = edges[-1] = True
    for column in columns:
        edges[1:-1] |= column[1:] != column[:-1]
    positions = np.flatnonzero(edges)
    return positions[:-1], positions[1:]


def join_spans(starts: np.ndarray, ends: np.ndarray, apart: Flags) -> np.ndarray:
    """Return (spans, 2), with each span joined to the next unless they are `apart`."""
    return np.column_stack(
        [np.r_[starts[:1], starts[1:][apart]], np.r_[ends[:-1][apart], ends[-1:]]]
    )

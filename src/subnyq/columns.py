"""Tables kept as one array a column."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from subnyq.arrays import Flags, Indices


class Columns:
    """Base of dataclasses whose fields are arrays with one row a window."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: slice | Indices | Flags) -> Self:
        return type(self)(*[column[rows] for column in vars(self).values()])

    @classmethod
    def join(cls, tables: Sequence[Self]) -> Self:
        columns = zip(*[vars(table).values() for table in tables], strict=True)
        return cls(*map(np.concatenate, columns))


def runs(*columns: np.ndarray) -> tuple[Indices, Indices]:
    """Return the starts and stops of the stretches over which no column changes."""
    edges = np.zeros(len(columns[0]) + 1, bool)
    edges[[0, -1]] = True
    for column in columns:
        edges[1:-1] |= column[1:] != column[:-1]
    positions = np.flatnonzero(edges)
    return positions[:-1], positions[1:]

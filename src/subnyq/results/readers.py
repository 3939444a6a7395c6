"""Reads a result folder's tables back."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from subnyq.pipeline.tables import NOTHING, Windows
from subnyq.results.writers import as_text


def read_windows(folder: Path) -> Windows:
    """Return the columns that every model has."""
    kinds = {name: column.dtype for name, column in vars(NOTHING.windows).items()}
    texts = [name for name, kind in kinds.items() if kind.hasobject]
    types = dict.fromkeys(texts, pa.dictionary(pa.int32(), pa.string()))
    table = csv.read_csv(
        str(folder / "windows.csv"),
        csv.ReadOptions(use_threads=False),
        csv.ParseOptions(newlines_in_values=True),
        csv.ConvertOptions(column_types=types, include_columns=list(kinds)),
    )
    columns = {name: table[name].combine_chunks() for name in kinds}
    return Windows(
        *(
            _texts(column) if name in texts else column.to_numpy().astype(kinds[name])
            for name, column in columns.items()
        )
    )


def _texts(column: pa.DictionaryArray) -> np.ndarray:
    cells = column.dictionary.to_pylist()
    texts = [cell[1:] if cell and as_text(cell[1:]) == cell else cell for cell in cells]
    rows: np.ndarray = np.array(texts, object)[column.indices.to_numpy()]
    return rows

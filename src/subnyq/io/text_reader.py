"""Delimited text with a time column and units in its header."""

import re
from pathlib import Path

import numpy as np

from subnyq.errors import SubnyqError
from subnyq.io.channels import Channel
from subnyq.io.source import ArraySource


def read_text(path: Path) -> ArraySource:
    from pyarrow import csv

    table = csv.read_csv(path)
    titles = [re.fullmatch(r"(.*?)\s*(?:\((.*)\))?", name) for name in table.column_names]
    named = [(title[1], title[2] or "") for title in titles if title]
    if named[0] != ("time", "s"):
        raise SubnyqError(f"{path}: has no time column. Start its header with time (s).")
    times = table[0].to_numpy()
    rate_hz = float(f"{(len(times) - 1) / (times[-1] - times[0]):.6g}")
    channels = tuple(Channel(name, unit, rate_hz) for name, unit in named[1:])
    samples = np.column_stack(table.columns[1:]).astype(np.float32)
    return ArraySource(samples, channels, files=(path,))

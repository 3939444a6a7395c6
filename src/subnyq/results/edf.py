"""Each reconstructed stretch as an EDF+ file of its own: EDF can't mark a gap."""

from datetime import timedelta
from pathlib import Path

from subnyq.columns import runs
from subnyq.io import Span, write_edf
from subnyq.pipeline.model import Pipeline
from subnyq.results.result import Result

LONGEST_WINDOWS = 4 * 3600
"""A longer stretch goes on in the next file, which bounds memory."""


def write_edf_stretches(model: Pipeline, result: Result, folder: Path) -> None:
    windows = result.windows
    pieces = [
        windows[first : min(first + LONGEST_WINDOWS, stop)]
        for start, stop in zip(*runs(windows.reconstructed), strict=True)
        if windows.reconstructed[start]
        for first in range(start, stop, LONGEST_WINDOWS)
    ]
    spans = [(piece.start_s[0], piece.end_s[-1]) for piece in pieces]
    for piece, samples in zip(pieces, result.excerpts(spans), strict=True):
        notes = [
            Span(piece.start_s[start], piece.end_s[stop - 1], piece.label[start])
            for start, stop in zip(*runs(piece.label), strict=True)
        ]
        notes += [
            Span(piece.start_s[start], piece.end_s[stop - 1], "coarse")
            for start, stop in zip(*runs(piece.coarse), strict=True)
            if piece.coarse[start]
        ]
        offset_s = float(piece.start_s[0])
        clock = result.clock(offset_s)
        write_edf(
            folder / f"stretch-{offset_s:010.2f}s.edf",
            samples,
            result.channel,
            start=clock - timedelta(seconds=offset_s) if clock else None,
            offset_s=offset_s,
            annotations=notes,
        )

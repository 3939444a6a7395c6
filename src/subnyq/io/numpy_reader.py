"""NumPy's `.npy` and `.npz` files."""

import weakref
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib.format import open_memmap

from subnyq.arrays import Floats
from subnyq.errors import SubnyqError
from subnyq.io.channels import Channel
from subnyq.io.conventions.headings import name_columns, name_signals
from subnyq.io.limits import LARGEST_UNPACKED_BYTES, check_rate, check_size
from subnyq.io.options import Options, missing_rate
from subnyq.io.source import Unlabelled, stretches

_RATE_NAMES = ("rate", "rate_hz", "fs", "sfreq", "sample_rate", "sampling_rate")


class NumpySource(Unlabelled):
    """One array, with time along its longer axis. An archive may hold the rate beside it."""

    start = None

    def __init__(self, path: Path, options: Options) -> None:
        self.files = (path,)
        self._file, rate_hz = path, None
        try:
            if path.suffix.lower() == ".npz":
                self._file, rate_hz = self._unpack(path)
            array = open_memmap(self._file, "r")
        except SubnyqError:
            raise
        except OSError, ValueError, TokenError, zipfile.BadZipFile, zlib.error:
            raise SubnyqError(
                f"{path}: is not a whole array of numbers. Save it again with numpy.save."
            ) from None
        if array.dtype.kind not in "iuf" or array.ndim not in (1, 2) or not array.size:
            raise SubnyqError(
                f"{path}: has shape {array.shape} and type {array.dtype.name}. "
                "Save real numbers, shaped (samples,) or (samples, channels)."
            )
        length, width = self._samples().shape
        if len(array) != length:
            self.notes = ("the array is wider than it is long, so its rows were read as channels",)
        if (rate_hz := rate_hz or options.rate) is None:
            raise missing_rate(path, has_unit=False)
        check_rate(rate_hz, path)
        self.duration_s: float = length / rate_hz
        check_size(width, self.duration_s, path)
        headings = name_columns(width, options.channel, path)
        signals = name_signals(headings, path.stem, options.only_unit)
        check_size(len(signals), self.duration_s, path)
        self._columns = list(signals)
        self.channels = tuple(Channel(*each, float(rate_hz)) for each in signals.values())

    def chunks(self, channels: Sequence[int], seconds: float) -> Iterator[list[Floats]]:
        for start_s, end_s in stretches(self.duration_s, seconds):
            first, stop = (round(each * self.channels[0].rate_hz) for each in (start_s, end_s))
            block = self._samples()[first:stop]
            yield [np.array(block[:, self._columns[each]], np.float32) for each in channels]

    def _samples(self) -> Any:
        """Mapped anew each time: pages that stay mapped count as memory in use."""
        stored = open_memmap(self._file, "r")
        array = stored.reshape(len(stored), -1)
        return array.T if array.shape[1] > len(array) else array

    def _unpack(self, path: Path) -> tuple[Path, float | None]:
        with zipfile.ZipFile(path) as archive:
            if sum(each.file_size for each in archive.infolist()) > LARGEST_UNPACKED_BYTES:
                raise SubnyqError(f"{path}: is too large to unpack. Save it with numpy.save.")
            try:
                scratch = TemporaryDirectory()
                weakref.finalize(self, scratch.cleanup)
                files = [Path(archive.extract(each, scratch.name)) for each in archive.infolist()]
            except OSError as error:
                raise SubnyqError(
                    f"{path}: can't be unpacked ({error.strerror}). "
                    "Set TMPDIR to a folder with room."
                ) from error
        arrays = {file: open_memmap(file, "r") for file in files}
        signals = [file for file, array in arrays.items() if array.size > 1]
        if len(signals) != 1:
            raise SubnyqError(
                f"{path}: holds {len(signals)} arrays. Save one, shaped (samples, channels)."
            )
        rates = (float(array.item()) for file, array in arrays.items() if file.stem in _RATE_NAMES)
        return signals[0], next(rates, None)

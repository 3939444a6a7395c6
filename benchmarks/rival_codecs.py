"""Two codecs that see every sample. Each turns a signal into integers, and those into bytes."""

import bz2
import io
import lzma
from types import ModuleType
from typing import NamedTuple

import numpy as np
import pywt
import soundfile
from scipy.signal import resample_poly

FRAME_OVERHEAD = 15  # bytes that a rival pays in each packet of 244, for its head and checksum

WAVELET_LEVELS = 6
NOMINAL_RATE_HZ = 8000  # FLAC only records it


class Flac(NamedTuple):
    """FLAC is lossless, so it is made lossy by a lower rate and a coarser step."""

    decimation: int

    def quantise(self, signal, step):
        return np.rint(resample_poly(signal, 1, self.decimation) / step).astype(np.int16)

    def restore(self, integers, step):
        return resample_poly(integers * step, self.decimation, 1)

    def pack(self, integers):
        file = io.BytesIO()
        soundfile.write(file, integers, NOMINAL_RATE_HZ, format="FLAC", compression_level=1)
        return file.getvalue()

    def unpack(self, packed):
        return soundfile.read(io.BytesIO(packed), dtype="int16")[0]

    def __str__(self):
        return f"FLAC, rate ÷ {self.decimation}"


class Wavelet(NamedTuple):
    """A wavelet transform, a dead-zone quantiser and a general compressor.

    A signal's length must be a multiple of 2 ** WAVELET_LEVELS.
    """

    wavelet: str
    rounding: float  # below 0.5, more coefficients fall to zero
    compressor: ModuleType

    def quantise(self, signal, step):
        bands = pywt.wavedec(signal, self.wavelet, "periodization", WAVELET_LEVELS)
        scaled = np.concatenate(bands) / step
        return (np.sign(scaled) * np.floor(abs(scaled) + self.rounding)).astype(np.int16)

    def restore(self, integers, step):
        edges = len(integers) >> np.arange(WAVELET_LEVELS, 0, -1)
        return pywt.waverec(np.split(integers * step, edges), self.wavelet, "periodization")

    def pack(self, integers):
        # With the sign in the lowest bit, the high bytes are nearly all zero, so they go apart.
        folded = (integers << 1 ^ integers >> 15).astype("<u2")
        return self.compressor.compress(folded.view(np.uint8).reshape(-1, 2).T.tobytes())

    def unpack(self, packed):
        low, high = np.frombuffer(self.compressor.decompress(packed), np.uint8).reshape(2, -1)
        folded = high.astype(np.int32) << 8 | low
        return folded >> 1 ^ -(folded & 1)

    def __str__(self):
        return f"Wavelet {self.wavelet}, rounding {self.rounding}, {self.compressor.__name__}"


FLACS = [Flac(decimation) for decimation in (1, 2, 4, 8)]
WAVELETS = [
    Wavelet(wavelet, rounding, compressor)
    for wavelet in ("bior4.4", "sym5")
    for rounding in (0.35, 0.5)
    for compressor in (bz2, lzma)
]

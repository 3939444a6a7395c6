"""Two's-complement fixed point. The one rule: round to nearest with ties up, then saturate."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from subnyq.arrays import Doubles

Words = NDArray[np.int64]


class Format(NamedTuple):
    """A sign bit, then `integer_bits`, then the fraction."""

    bits: int
    integer_bits: int

    def __str__(self) -> str:
        return f"{self.bits} bits (1+{self.integer_bits}+{self.fraction_bits})"

    @property
    def fraction_bits(self) -> int:
        return self.bits - 1 - self.integer_bits

    @property
    def one(self) -> int:
        return 1 << self.fraction_bits

    @property
    def lowest(self) -> int:
        return -(1 << (self.bits - 1))

    @property
    def highest(self) -> int:
        return ~self.lowest

    def saturate(self, words: ArrayLike) -> Words:
        return np.asarray(np.clip(words, self.lowest, self.highest), np.int64)

    def quantise(self, values: ArrayLike) -> Words:
        return self.saturate(self._nearest(values))

    def to_real(self, words: Words) -> Doubles:
        return words / self.one

    def integer_bits_for(self, values: ArrayLike) -> int:
        """Count the integer bits that these values need beside this many fraction bits."""
        words = self._nearest(values)
        largest = max(int(words.max()), ~int(words.min()))
        return max(largest.bit_length() - self.fraction_bits, 0)

    def drop_fraction(self, products: Words) -> Words:
        """Round away the fraction bits that a factor in this format put into products."""
        return (products + (self.one >> 1)) >> self.fraction_bits

    def _nearest(self, values: ArrayLike) -> Doubles:
        return np.floor(np.asarray(values, np.float64) * self.one + 0.5)

"""The integer reference: it defines, bit for bit, the arithmetic of the exported C."""

from subnyq.integer.model import IntegerModel

__all__ = ["IntegerModel"]

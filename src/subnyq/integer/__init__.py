"""The integer reference: it defines, bit for bit, the arithmetic of the exported C."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from subnyq.integer.model import IntegerModel

__all__ = ["IntegerModel"]


def __getattr__(name: str) -> object:
    """Import on first use: stages that only share the arithmetic have no need of scoring."""
    if name != "IntegerModel":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from subnyq.integer.model import IntegerModel

    return IntegerModel

"""Channels, and finding one by name or number."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

from subnyq.errors import SubnyqError
from subnyq.io.modalities import Modality, modality_of

ChannelChoice = str | int | Sequence[str | int]


@dataclass(frozen=True)
class Channel:
    """One signal of a recording, at its own full rate."""

    name: str
    unit: str
    rate_hz: float

    @property
    def modality(self) -> Modality:
        return modality_of(self.name, self.unit)


def sensor_of(name: str) -> str:
    """`acc` for `acc_x`; empty for a channel that is no axis."""
    return name[:-2] if name.endswith(("_x", "_y", "_z")) else ""


def find_channels(channels: Sequence[Channel], choice: ChannelChoice, origin: object) -> list[int]:
    """The positions of the chosen channels: names, numbers from 0, or text with commas."""
    names = [channel.name for channel in channels]
    folded = [_plain(name) for name in names]

    def position(wanted: str | int) -> int:
        text = str(wanted).strip()
        if isinstance(wanted, str) and _plain(text) in folded:
            return names.index(text) if text in names else folded.index(_plain(text))
        if text.isdecimal() and int(text) < len(channels):
            return int(text)
        listing = list_channels(channels)
        raise SubnyqError(
            f"{origin}: has no channel {text!r}. Pass --channel with one of {listing}."
        )

    if isinstance(choice, str):
        # A name may itself hold a comma.
        choice = [choice] if _plain(choice) in folded else choice.split(",")
    elif isinstance(choice, int | Integral):
        choice = [int(choice)]
    return [position(wanted) for wanted in choice or [""]]


def _plain(name: str) -> str:
    """`accX` is `acc_x`."""
    return re.sub(r"[\s_]", "", name.casefold())


def list_channels(channels: Sequence[Channel], most: int = 12) -> str:
    shown = ", ".join(f"{index} ({channel.name})" for index, channel in enumerate(channels[:most]))
    return shown + (", ..." if len(channels) > most else "")

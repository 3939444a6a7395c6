"""Channels, and finding one by name or number."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING

from subnyq.errors import SubnyqError

if TYPE_CHECKING:
    from subnyq.io.recording import Recording

ChannelChoice = str | int | Sequence[str | int]

_ECG_WORDS = re.compile(r"e[ck]g|lead")
# Limb, chest, modified, bipolar Holter and EASI leads.
_LEAD_NAMES = re.compile(r"(ml|d)?i{1,3}|(ml|d)[1-3]|av[rlf]|m?v\d?r?|(mcl|cm|cc|cs)\d|es|as|ai")


@dataclass(frozen=True)
class Channel:
    """One signal of a recording, at its own full rate."""

    name: str
    unit: str
    rate_hz: float


def choose_lead(recording: "Recording", preferred: Sequence[str]) -> int:
    """The first match in `preferred`, else the first ECG channel, else the only channel."""
    leads = [_lead(channel.name) for channel in recording.channels]
    for name in preferred:
        if _lead(name) in leads:
            return leads.index(_lead(name))
    for index, channel in enumerate(recording.channels):
        if _is_ecg(channel):
            return index
    if len(leads) == 1:
        return 0
    raise SubnyqError(
        f"{recording.origin}: no channel is named like an ECG lead. "
        f"Pass --channel with one of {_listing(recording.channels)}."
    )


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
        raise SubnyqError(
            f"{origin}: has no channel {text!r}. Pass --channel with one of {_listing(channels)}."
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


def _lead(name: str) -> str:
    """`ECG Lead II` and `ii` are one lead."""
    plain = re.sub(r"[\W_]", "", name.casefold())
    lead = _ECG_WORDS.sub("", plain)
    return lead if _LEAD_NAMES.fullmatch(lead) else plain


def _is_ecg(channel: Channel) -> bool:
    name = channel.name.casefold()
    if "ecg" in name or "ekg" in name:
        return True
    return channel.unit == "mV" and bool(_LEAD_NAMES.fullmatch(_lead(name)))


def _listing(channels: Sequence[Channel], most: int = 12) -> str:
    shown = ", ".join(f"{index} ({channel.name})" for index, channel in enumerate(channels[:most]))
    return shown + (", ..." if len(channels) > most else "")

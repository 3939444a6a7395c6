"""Choosing the one channel that a one-lead model reads."""

import re
from collections.abc import Sequence

import numpy as np

from subnyq.errors import SubnyqError
from subnyq.io.channels import Channel, list_channels
from subnyq.io.conventions.vocabulary import HEADING, words
from subnyq.io.modalities import ECG, OTHER
from subnyq.io.recording import Recording

SEGMENT_S = 2.0

NEARLY = 0.9
"""A preferred lead must be live for this share of the time that the best one is."""

ANY_ECG = Channel("ECG", "mV", 0)

# Body signals that have no modality of their own, and yet are plainly no ECG or PPG.
_OTHER_SIGNALS = re.compile(r"\b(s?emg|eeg|eog|eda|gsr|resp\w*|abp|bp|co2|temp\w*|vibration)\d*\b")


def choose_lead(
    recording: Recording,
    preferred: Sequence[str],
    wanted: Channel = ANY_ECG,
    flat_below: float = 0.0,
) -> int:
    """Return the first of `rank_leads`, unless another is live for clearly longer."""
    return first_live(recording, rank_leads(recording, preferred, wanted), wanted, flat_below)


def first_live(recording: Recording, ranked: list[int], wanted: Channel, flat_below: float) -> int:
    """Return the first of these leads that is live for nearly as long as any."""
    rivals = [each for each in ranked if recording.channels[each].unit == wanted.unit]
    if len(rivals) < 2:
        return ranked[0]
    shares = []
    for index in rivals:
        shares.append(_live_share(recording, index, wanted, flat_below))
        if shares[-1] >= NEARLY:
            break
    return next(at for at, own in zip(rivals, shares, strict=False) if own >= NEARLY * max(shares))


def rank_leads(recording: Recording, preferred: Sequence[str], wanted: Channel) -> list[int]:
    """List the channels that may be `wanted`: those in `preferred`, then the rest of its kind.

    Failing both, a recording's only signal serves, unless its name says that it is another.
    """
    channels, modality = recording.channels, wanted.modality
    if recording.is_picked and len(channels) > 1:
        raise SubnyqError(
            f"{recording.origin}: --channel picks {len(channels)} channels, and the model reads "
            f"one. Give only one of {', '.join(each.name for each in channels)}."
        )
    signals = [at for at, each in enumerate(channels) if not is_status(each)]
    if modality.is_rivalled and all(channels[at].modality is not modality for at in signals):
        signals += [  # such as `ECG dry contact`
            at
            for at, each in enumerate(channels)
            if each.modality is modality and _live_share(recording, at, wanted, 0) > 0.5
        ]
    possible = [at for at in signals if not _is_another(channels[at], wanted)]
    names = [ECG.canonical(channel.name) for channel in channels]
    ranked = [at for name in preferred for at in possible if names[at] == ECG.canonical(name)]
    ranked += [at for at, name in enumerate(names) if name == ECG.canonical(wanted.name)]
    alike = [at for at in possible if _is_alike(channels[at], wanted)]
    if modality is OTHER and not ranked + alike:  # a recipe may call its ECG anything
        alike = [at for at in possible if channels[at].modality is ECG]
    ranked += sorted(alike, key=lambda at: channels[at].unit != wanted.unit)
    if ranked or (len(signals) == 1 and possible):
        return list(dict.fromkeys(ranked or possible))
    if possible:
        listing = ", ".join(f"{at} ({channels[at].name})" for at in possible[:12])
        remedy = f"Pass --channel with one of {listing}"
    else:
        remedy = f"It has {list_channels(channels)}; give a recording or --channel that holds it"
    raise SubnyqError(f"{recording.origin}: no channel is named like {wanted.name}. {remedy}.")


def is_status(channel: Channel) -> bool:
    return any(HEADING[key].search(words(channel.name)) for key in ("status", "derived"))


def _is_another(channel: Channel, wanted: Channel) -> bool:
    if channel.modality is wanted.modality or not channel.modality.is_rivalled:
        return False
    return wanted.modality is not OTHER or bool(_OTHER_SIGNALS.search(words(wanted.name)))


def _is_alike(channel: Channel, wanted: Channel) -> bool:
    if wanted.modality.is_rivalled:
        return channel.modality is wanted.modality
    return bool(re.search(rf"\b{words(wanted.name)}\d*\b", words(channel.name)))


def _live_share(recording: Recording, index: int, wanted: Channel, flat_below: float) -> float:
    rate_hz, total = recording.channels[index].rate_hz, 0.0
    length = max(4, round(SEGMENT_S * rate_hz))
    for block in recording.blocks([index], rate_hz):
        segments = block[: len(block) // length * length].reshape(-1, length, 1)
        some = segments[:: max(1, len(segments) // 64)]
        if len(some):
            quality = wanted.modality.quality(some, rate_hz, flat_below)
            total += float(np.mean(quality)) * len(block) / rate_hz
    return total / recording.duration_s

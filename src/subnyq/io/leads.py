"""Choosing the one channel that a one-lead model reads."""

import re
from collections.abc import Sequence

import numpy as np

from subnyq.errors import SubnyqError
from subnyq.io.channels import Channel, list_channels
from subnyq.io.modalities import ECG, OTHER
from subnyq.io.modalities.base import is_status, words
from subnyq.io.recording import Recording

SEGMENT_S = 2.0

ANY_ECG = Channel("ECG", "mV", 0)

# Body signals that have no modality of their own, and yet are plainly no ECG or PPG.
_OTHER_SIGNALS = re.compile(r"\b(s?emg|eeg|eog|eda|gsr|resp\w*|abp|bp|co 2|temp\w*|vibration)\b")


def choose_lead(
    recording: Recording,
    preferred: Sequence[str],
    wanted: Channel = ANY_ECG,
    flat_below: float = 0.0,
) -> int:
    """Return the first of `rank_leads`, unless another is live for twice as long."""
    ranked = rank_leads(recording, preferred, wanted)
    rivals = [each for each in ranked if recording.channels[each].unit == wanted.unit]
    if len(rivals) < 2:
        return ranked[0]
    live_s = []
    for index in rivals:
        live_s.append(_live_seconds(recording, index, wanted, flat_below))
        if 2 * live_s[-1] >= recording.duration_s:
            break
    return next(at for at, own in zip(rivals, live_s, strict=False) if 2 * own >= max(live_s))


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
    signals = [at for at, each in enumerate(channels) if not is_status(each.name)]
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


def _is_another(channel: Channel, wanted: Channel) -> bool:
    if channel.modality is wanted.modality or not channel.modality.is_rivalled:
        return False
    return wanted.modality is not OTHER or bool(_OTHER_SIGNALS.search(words(wanted.name)))


def _is_alike(channel: Channel, wanted: Channel) -> bool:
    if wanted.modality.is_rivalled:
        return channel.modality is wanted.modality
    return f" {words(wanted.name)} " in f" {words(channel.name)} "


def _live_seconds(recording: Recording, index: int, wanted: Channel, flat_below: float) -> float:
    """Count only as far as half the recording, which no other lead can then outlast twice."""
    rate_hz, total = recording.channels[index].rate_hz, 0.0
    length = max(4, round(SEGMENT_S * rate_hz))
    for block in recording.blocks([index], rate_hz):
        segments = block[: len(block) // length * length].reshape(-1, length, 1)
        some = segments[:: max(1, len(segments) // 64)]
        if len(some):
            quality = wanted.modality.quality(some, rate_hz, flat_below)
            total += float(np.mean(quality)) * len(block) / rate_hz
        if 2 * total >= recording.duration_s:
            break
    return total

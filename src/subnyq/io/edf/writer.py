"""One stretch of signal as an anonymous EDF+ file, for clinical viewers."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from fractions import Fraction
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from subnyq.errors import SubnyqError
from subnyq.io.channels import Channel
from subnyq.io.files import atomic_file
from subnyq.io.spans import Span

_YEARS = range(1985, 2085)  # All that the header's two digits can say.


def write_edf(
    path: str | PathLike[str],
    samples: ArrayLike,
    channel: Channel,
    *,
    start: datetime | None = None,
    offset_s: float = 0.0,
    annotations: Sequence[Span] = (),
) -> None:
    """Write the gap-free `samples` that lie `offset_s` into a recording that began at `start`.

    `annotations` are on the recording's axis, and are cut to the stretch. Without `start`, the
    date is withheld and the recording is taken to begin at midnight. EDF holds only whole records,
    and padding would be a flat line, so a few samples at the end may be left out.
    """
    import edfio

    values = np.asarray(samples, float).reshape(-1)
    if not np.isfinite(values).all():
        raise SubnyqError(f"{path}: EDF cannot mark a gap. Write each stretch to its own file.")
    size = _record_samples(len(values), channel.rate_hz, path)
    values = values[: len(values) // size * size]
    end_s = offset_s + len(values) / channel.rate_hz
    notes = [edfio.EdfAnnotation(0, None, f"{offset_s:.3f} s into the recording")]
    for span in annotations:
        first_s, last_s = max(span.start_s, offset_s), min(span.end_s, end_s)
        if first_s < last_s:
            onset_s, duration_s = round(first_s - offset_s, 6), round(last_s - first_s, 6)
            notes.append(edfio.EdfAnnotation(onset_s, duration_s, " ".join(span.label.split())))
    moment = (start or datetime.min) + timedelta(seconds=offset_s)
    signal = edfio.EdfSignal(
        values,
        channel.rate_hz,
        label=_ascii(channel.name)[:16],
        physical_dimension=_ascii(channel.unit)[:8],
    )
    edf = edfio.Edf(
        [signal],
        recording=edfio.Recording(startdate=moment.date() if moment.year in _YEARS else None),
        starttime=moment.time(),
        data_record_duration=size / channel.rate_hz,
        annotations=notes,
    )
    with atomic_file(path) as scratch:
        edf.write(scratch)


def _record_samples(length: int, rate_hz: float, origin: object) -> int:
    """The longest record that leaves the least out. Halving keeps its duration exact."""
    whole = Fraction(rate_hz).limit_denominator(1000).numerator
    sizes = [whole >> halvings for halvings in range(7) if whole % (1 << halvings) == 0]
    if length < sizes[-1]:
        raise SubnyqError(f"{origin}: {length} samples don't fill an EDF record of {sizes[-1]}.")
    return min(sizes, key=lambda size: length % size)


def _ascii(text: str) -> str:
    return " ".join(text.replace("µ", "u").split()).encode("ascii", "replace").decode()

"""The header of an EDF or BDF file, checked against the file's size."""

import math
import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from subnyq.errors import SubnyqError
from subnyq.io.limits import LARGEST_RECORD_BYTES, check_size

_BYTES_A_SAMPLE = {b"0       ": 2, b"\xffBIOSEMI": 3}
# Label, transducer, unit, physical range, digital range, filters, samples a record, reserved.
_SIGNAL_FIELDS = (16, 80, 8, 8, 8, 8, 8, 80, 8, 32)


@dataclass(frozen=True)
class Signal:
    """`place` is its bytes within a record."""

    label: str
    unit: str
    samples: int
    place: slice
    gain: float
    offset: float

    @property
    def is_annotations(self) -> bool:
        return self.label in ("EDF Annotations", "BDF Annotations")


@dataclass(frozen=True)
class Header:
    size: int
    sample_bytes: int
    records: int
    record_bytes: int
    record_s: float
    has_gaps: bool
    start: datetime | None
    signals: list[Signal]
    personal: set[str]  # the patient's name and birth date, to keep them out of labels


def read_header(path: Path) -> Header:
    try:
        header = _parse(path)
    except SubnyqError:
        raise
    except OSError as error:
        raise SubnyqError(f"{path}: {error.strerror}. Check the path.") from error
    except (ValueError, KeyError):
        # Python's own message would quote the header, which names the patient.
        raise SubnyqError(f"{path}: has no valid EDF or BDF header. Export it again.") from None
    if header.record_bytes > LARGEST_RECORD_BYTES:
        raise SubnyqError(
            f"{path}: claims data records of {header.record_bytes:,} bytes, and the limit is "
            f"{LARGEST_RECORD_BYTES:,}. Export it with shorter records."
        )
    if path.stat().st_size < header.size + header.records * header.record_bytes:
        raise SubnyqError(f"{path}: is shorter than its header says. Copy or export it again.")
    return header


def _parse(path: Path) -> Header:
    with path.open("rb") as file:
        sample_bytes = _BYTES_A_SAMPLE[file.read(8)]
        text = " " * 8 + file.read(248).decode("latin-1")
        count = int(text[252:256])
        check_size(max(count, 0), 1, path)
        fields = [
            [file.read(width).decode("latin-1").strip(" \0") for _ in range(count)]
            for width in _SIGNAL_FIELDS
        ]
    signals, end = [], 0
    for label, _, unit, *ranges, _, length, _ in zip(*fields, strict=True):
        low, high, digital_low, digital_high = (float(each.replace(",", ".")) for each in ranges)
        # A signal with no range has no scale, and is invalid throughout.
        gain = (high - low) / (digital_high - digital_low or math.nan)
        if (samples := int(length)) < 1:
            raise ValueError("a signal has no samples")
        start, end = end, end + samples * sample_bytes
        # The standard spells micro `u`. Some writers use Latin-1's sign, or UTF-8's.
        unit = unit.replace("\xc2\xb5", "u").replace("\xce\xbc", "u")
        signals.append(
            Signal(label, unit, samples, slice(start, end), gain, low - gain * digital_low)
        )
    size, records = 256 * (count + 1), int(text[236:244])
    if records == -1:  # The recorder was stopped before it could count them.
        records = (path.stat().st_size - size) // end
    record_s = float(text[244:252].replace(",", "."))
    if not 0 <= record_s < math.inf:
        raise ValueError("a record has no duration")
    has_gaps = text[192:197] in ("EDF+D", "BDF+D")
    # EDF+ gives a code, the sex, the birth date and the name, in that order.
    personal = {word.casefold() for each in text[8:88].split()[2:4] for word in each.split("_")}
    personal = {word for word in personal if len(word) > 2}
    return Header(
        size, sample_bytes, records, end, record_s, has_gaps, _start(text), signals, personal
    )


def _start(text: str) -> datetime | None:
    if text[88:].startswith("Startdate X"):  # The date was withheld.
        return None
    try:
        day, month, year, hour, minute, second = map(
            int, re.findall(r"\d+", text[168:176] + " " + text[176:184])
        )
        return datetime(year + (1900 if year >= 85 else 2000), month, day, hour, minute, second)
    except ValueError:
        return None

"""The header of an EDF or BDF file, checked against the file's size."""

import math
import re
from dataclasses import dataclass
from datetime import date, datetime, time
from pathlib import Path

from subnyq.errors import SubnyqError
from subnyq.io.edf.privacy import Identifiers
from subnyq.io.header_text import decode, unambiguous_date
from subnyq.io.limits import LARGEST_RECORD_BYTES, check_size

_BYTES_A_SAMPLE = {b"0       ": 2, b"\xffBIOSEMI": 3}
# Label, transducer, unit, physical range, digital range, filters, samples a record, reserved.
_SIGNAL_FIELDS = (16, 80, 8, 8, 8, 8, 8, 80, 8, 32)


@dataclass(frozen=True)
class SignalHeader:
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
    records: int  # the whole ones in the file
    counted: int  # those that the header counts
    record_bytes: int
    record_s: float
    has_gaps: bool
    start: datetime | None
    signals: list[SignalHeader]
    identifiers: Identifiers


def read_header(path: Path) -> Header:
    try:
        header = _parse(path)
    except SubnyqError:
        raise
    except OSError as error:
        raise SubnyqError(f"{path}: {error.strerror}. Check the path.") from error
    except ValueError, KeyError:
        # Python's own message would quote the header, which names the patient.
        raise SubnyqError(f"{path}: has no valid EDF or BDF header. Export it again.") from None
    if header.record_bytes > LARGEST_RECORD_BYTES:
        raise SubnyqError(
            f"{path}: claims data records of {header.record_bytes:,} bytes, and the limit is "
            f"{LARGEST_RECORD_BYTES:,}. Export it with shorter records."
        )
    if header.records < header.counted:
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
            SignalHeader(label, unit, samples, slice(start, end), gain, low - gain * digital_low)
        )
    size = 256 * (count + 1)
    records = max(0, path.stat().st_size - size) // end
    if (counted := int(text[236:244])) < 0:  # The recorder was stopped before it could count them.
        counted = records
    record_s = float(text[244:252].replace(",", "."))
    if not 0 <= record_s < math.inf:
        raise ValueError("a record has no duration")
    patient, recording = (decode(each.encode("latin-1")) for each in (text[8:88], text[88:168]))
    return Header(
        size=size,
        sample_bytes=sample_bytes,
        records=records,
        counted=counted,
        record_bytes=end,
        record_s=record_s,
        has_gaps=text[192:197] in ("EDF+D", "BDF+D"),
        start=_start(recording, text[168:176], text[176:184]),
        signals=signals,
        identifiers=Identifiers(patient, recording),
    )


def _start(recording: str, startdate: str, starttime: str) -> datetime | None:
    """EDF+ gives the full date in the recording field. Two digits reach only from 1985 to 2084."""
    found = re.match(r"Startdate +([^\s\0]+)", recording, re.IGNORECASE)
    stated = found[1] if found else ""
    if stated.upper() == "X":  # The date was withheld.
        return None
    try:
        hour, minute, second = _numbers(starttime)
        day = unambiguous_date(stated) or _clipped_date(startdate)
        return datetime.combine(day, time(hour, minute, second))
    except ValueError:
        return None


def _clipped_date(startdate: str) -> date:
    day, month, year = _numbers(startdate)
    return date(year + (1900 if year >= 85 else 2000), month, day)


def _numbers(field: str) -> list[int]:
    return [int(each) for each in re.findall(r"\d+", field)]

"""What a vendor's files leave unsaid, looked up in `conventions.toml`."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from subnyq.io.conventions.clocks import EPOCH, read_moment
from subnyq.io.conventions.vocabulary import CONVENTIONS


@dataclass(frozen=True)
class Column:
    """A value in `unit` is `scale * count + offset`."""

    heading: str = ".*"
    file: str = ".*"
    sensor: str = ""
    unit: str = ""
    scale: float = 1.0
    offset: float = 0.0
    span: float = 0.0


@dataclass(frozen=True)
class Description:
    """What a vendor's own kind of header says. Columns that hold no signal have no heading."""

    headings: list[str] = field(default_factory=list)
    columns: dict[int, Column] = field(default_factory=dict)
    rate_hz: float | None = None
    start: datetime | None = None


@dataclass(frozen=True)
class Vendor:
    name: str = ""
    title: str = ""
    heading: str = ""
    preamble: str = ""
    rate: str = ""
    headings: Sequence[list[str]] = ()
    columns: Sequence[Column] = ()
    json: dict[str, str] = field(default_factory=dict)

    def column(self, heading: str, stem: str) -> Column:
        for each in self.columns:
            if re.fullmatch(each.heading, heading, re.I) and re.fullmatch(each.file, stem, re.I):
                return each
        return Column()

    def describe(self, title: list[str], stem: str, width: int) -> Description:
        if self.preamble and (found := re.match(self.preamble, "\n".join([*title, ""]))):
            named = next((each for each in self.headings if len(each) == width), [stem] * width)
            start = read_moment(found["start"]) or EPOCH + timedelta(seconds=float(found["start"]))
            return Description(named, {}, float(found["rate"]), start)
        if self.rate and (found := re.search(self.rate, "\n".join(title))):
            return Description(rate_hz=float(found["rate"].replace(",", ".")))
        for line in title if self.json else ():
            # A line that isn't the expected JSON leaves the columns for --channel to name.
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                return self._describe_devices(list(json.loads(line.lstrip("# ")).values()))
        return Description()

    def _describe_devices(self, devices: list[dict[str, Any]]) -> Description:
        headings: list[str] = []
        columns = {}
        facts = [{ours: each.get(theirs) for ours, theirs in self.json.items()} for each in devices]
        device: dict[str, Any]
        for device in facts:
            signals = device["signals"]
            headings += [""] * (len(device["columns"]) - len(signals))
            bits = device["bits"][-len(signals) :]
            for name, sensor, depth in zip(signals, device["sensors"], bits, strict=True):
                known = self.column(f"{device['device']} {sensor}", "")
                span = 0 if device["is_converted"] else known.span
                scale = span / 2**depth or 1.0
                columns[len(headings)] = Column(unit=known.unit, scale=scale, offset=-span / 2)
                headings.append(str(name))
        device = facts[0]
        time = ":".join(part.zfill(2) for part in re.split(r"(?<=\d):", device["time"]))
        start = read_moment(f"{device['date']} {re.sub(r':(?=[0-9][.])', ':0', time)}")
        return Description(headings, columns, float(device["rate"]), start)


_VENDORS = [
    Vendor(**{**entry, "columns": [Column(**column) for column in entry["columns"]]})
    for entry in CONVENTIONS["vendor"]
]


def find_vendor(title: Sequence[str], header: Sequence[str]) -> Vendor:
    """The vendor whose file this is, or one with no conventions."""
    text = "\n".join([*title, ""])
    for vendor in _VENDORS:
        if (
            (vendor.title and re.search(vendor.title, text))
            or (vendor.preamble and re.match(vendor.preamble, text))
            or (vendor.heading and any(re.fullmatch(vendor.heading, each, re.I) for each in header))
        ):
            return vendor
    return Vendor()


def preamble_lines(head: str) -> int:
    """How many of the first lines are a title, though they look like rows."""
    matches = (re.match(vendor.preamble, head) for vendor in _VENDORS if vendor.preamble)
    return next((match[0].count("\n") for match in matches if match), 0)

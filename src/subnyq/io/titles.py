"""What a title block says about the signal. Nothing else leaves it: it may name the patient."""

import re
from dataclasses import dataclass
from datetime import datetime

from subnyq.io.clocks import CLOCK, read_moment
from subnyq.io.units import is_known_unit

_NUMBER = r"(\d+(?:[.,]\d+)?)"
_RATE_KEY = r"\b(?:sampl\w*[ _]?(?:rate|freq\w*)|fs|odr|(?:mess|abtast)rate)"
_RATE = re.compile(rf"{_RATE_KEY}(?:\W|_|hz)*{_NUMBER}\s*(k(?=hz))?", re.IGNORECASE)
_HERTZ = re.compile(rf"{_NUMBER}\s*(k)?(?:hz|hertz)\b", re.IGNORECASE)
_OTHER_FREQUENCY = re.compile(r"(filter|pass|notch|mains|band|cut).*\d\s*hz", re.IGNORECASE)
_PAIR = re.compile(r"""\W*(?P<key>[^,;:=\t]+?)"?\s*[,;:=\t][\s"]*(?P<value>.*?)[\s",;]*""")
_UNIT_KEY = re.compile(r"unit|einheit|unid|eenheid|enhe[td]", re.IGNORECASE)
_LEAD_KEY = re.compile(r"lead|ableitung|d[ée]riva|afleiding|avledning", re.IGNORECASE)
_START_KEY = re.compile(r"start|record|aufzeichn|aufnahme|enregistr|registr", re.IGNORECASE)
_PERSON = re.compile(r"\W*(name|nom|nombre|patient|subject|dob)\b|.*(birth|geburt)", re.IGNORECASE)


@dataclass(frozen=True)
class Title:
    rate_hz: float | None
    unit: str
    lead: str
    start: datetime | None


def read_title(lines: list[str]) -> Title:
    lines = [line for line in lines if not _PERSON.match(line)]
    unit = next(filter(None, map(_unit, lines)), "")
    if any("ActiGraph" in line for line in lines):
        unit = "g"  # Its raw exports know no other.
    return Title(_rate(lines), unit, next(filter(None, map(_lead, lines)), ""), _start(lines))


def is_title(line: str, cells: list[str]) -> bool:
    """Whether a line that is wide enough for a header is a key with its value instead."""
    if sum(map(bool, cells)) > 2:
        return False
    facts = _PERSON.match(line), _unit(line), _lead(line), _rate([line]), CLOCK.search(line)
    return any(facts)


def _rate(lines: list[str]) -> float | None:
    """A number that is called the rate, else the only frequency that is not a filter's."""
    found = [match for line in lines if (match := _RATE.search(line))][:1] or [
        match
        for line in lines
        if not _OTHER_FREQUENCY.search(line)
        for match in _HERTZ.finditer(line)
    ]
    # 1,000 Hz may be one or a thousand. Apple's 512,000 hertz can only be 512.
    if any(re.fullmatch(r"[1-9][,.]\d00", match[1]) and not match[2] for match in found):
        return None
    rates = {float(match[1].replace(",", ".")) * (1000 if match[2] else 1) for match in found}
    return rates.pop() if len(rates) == 1 else None


def _unit(line: str) -> str:
    pair = _PAIR.fullmatch(line)
    return pair[2] if pair and _UNIT_KEY.match(pair[1]) and is_known_unit(pair[2]) else ""


def _lead(line: str) -> str:
    pair = _PAIR.fullmatch(line)
    if pair and pair[1].isalpha() and _LEAD_KEY.match(pair[1]):
        lead = re.search(r"\b(I{1,3}|aV[RLF]|V\d)$", pair[2])
        return f"Lead {lead[1]}" if lead else ""
    return ""


def _start(lines: list[str]) -> datetime | None:
    """The date and the time may stand on one line or on two."""
    text = " ".join(line for line in lines if _START_KEY.search(line))
    stated = re.search(r"date format ([dM])", " ".join(lines))
    return read_moment(text, day_first=stated[1] == "d" if stated else None)

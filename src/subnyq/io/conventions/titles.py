"""What a title block says about the signal. Nothing else leaves it: it may name the patient."""

import re
from dataclasses import dataclass
from datetime import datetime

from subnyq.io.conventions.clocks import CLOCK, read_moment
from subnyq.io.conventions.vocabulary import TITLE, words
from subnyq.io.units import is_known_unit

_NUMBER = r"(?P<number>\d+(?:[.,]\d+)?)"
_RATE = re.compile(rf"(?:{TITLE['rate'].pattern})(?:\W|hz)*{_NUMBER}\s*(?P<kilo>k(?=hz))?", re.I)
_HERTZ = re.compile(rf"{_NUMBER}\s*(?:(?P<kilo>k)hz\b|{TITLE['hertz'].pattern})", re.I)
_PAIR = re.compile(r"""\W*(?P<key>[^,;:=\t|]+?)"?\s*[,;:=\t|][\s"]*(?P<value>.*?)[\s",;|]*""")


@dataclass(frozen=True)
class Title:
    rate_hz: float | None
    unit: str
    lead: str
    start: datetime | None
    day_first: bool | None  # in its dates, if it says


def read_title(lines: list[str]) -> Title:
    lines = [line for line in lines if not _is_personal(line)]
    unit, lead = (next(filter(None, map(fact, lines)), "") for fact in (_unit, _lead))
    stated = re.search(r"date format ([dM])", " ".join(lines))
    day_first = stated[1] == "d" if stated else None
    # The date and the time may stand on one line or on two.
    start = " ".join(line for line in lines if TITLE["start"].search(words(line)))
    return Title(_rate(lines), unit, lead, read_moment(start, day_first), day_first)


def is_title(line: str, cells: list[str]) -> bool:
    """Whether a line that is wide enough for a header is a key with its value instead."""
    if sum(map(bool, cells)) > 2:
        return False
    return any((_is_personal(line), _unit(line), _lead(line), _rate([line]), CLOCK.search(line)))


def _is_personal(line: str) -> bool:
    return bool(TITLE["name"].match(words(line)) or TITLE["birth"].search(words(line)))


def _rate(lines: list[str]) -> float | None:
    """A number that is called the rate, else the only frequency that is not a filter's."""
    spaced = (re.sub(r"[_'\u2019]|(?<=[a-z])(?=[A-Z][a-z])", " ", line) for line in lines)
    found = [match for line in spaced if (match := _RATE.search(line))][:1] or [
        match
        for line in lines
        for match in _HERTZ.finditer(line)
        if not TITLE["other_frequency"].search(words(line[: match.start()]))
    ]
    # 1,000 Hz may be one or a thousand. Apple's 512,000 hertz can only be 512.
    if any(re.fullmatch(r"[1-9][,.]\d00", each["number"]) and not each["kilo"] for each in found):
        return None
    rates = {float(each["number"].replace(",", ".")) * 1000 ** bool(each["kilo"]) for each in found}
    return rates.pop() if len(rates) == 1 else None


def _unit(line: str) -> str:
    pair = _PAIR.fullmatch(line)
    return (
        pair[2] if pair and TITLE["unit"].match(words(pair[1])) and is_known_unit(pair[2]) else ""
    )


def _lead(line: str) -> str:
    pair = _PAIR.fullmatch(line)
    if pair and TITLE["lead"].fullmatch(words(pair[1])):
        lead = re.search(r"(?<![A-Za-z])(I{1,3}|aV[RLF]|V\d)(?![A-Za-z\d])", pair[2])
        return f"Lead {lead[1]}" if lead else ""
    return ""

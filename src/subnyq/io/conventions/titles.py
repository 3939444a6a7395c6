"""What a title block says about the signal. Nothing else leaves it: it may name the patient."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from subnyq.io.channels import sensor_of
from subnyq.io.conventions.clocks import CLOCK, read_moment
from subnyq.io.conventions.headings import sensor_named
from subnyq.io.conventions.vocabulary import TITLE, words
from subnyq.io.units import is_known_unit, standard_unit

_NUMBER = r"(?P<number>\d+(?:[.,]\d+)?)"
_RATE = re.compile(
    rf"(?:{TITLE['rate'].pattern})(?P<after>[^\d,;:=\t|]*)(?:\W|k?hz)*{_NUMBER}"
    r"[ \"]*(?P<unit>[^\W\d]*)",
    re.I,
)
_HERTZ = re.compile(rf"{_NUMBER}\s*(?:(?P<kilo>k)hz\b|{TITLE['hertz'].pattern})", re.I)
_PAIR = re.compile(r"""\W*(?P<key>[^,;:=\t|]+?)"?\s*[,;:=\t|][\s"]*(?P<value>.*?)[\s",;|]*""")


@dataclass(frozen=True)
class Title:
    rates: list[tuple[str, float | None]]  # with what each is said to be of; None if in doubt
    unit: str
    lead: str
    start: datetime | None
    day_first: bool | None  # in its dates, if it says

    def rate_of(self, signals: Sequence[tuple[str, str]]) -> float | None:
        """The one rate that is stated for signals of these names and units, if there is one."""
        general = {rate for subject, rate in self.rates if not subject}
        stated = [
            {rate for subject, rate in self.rates if _is_about(subject, *signal)} or general
            for signal in signals
        ]
        rates = set().union(*stated)
        return rates.pop() if len(rates) == 1 else None


def read_title(lines: list[str]) -> Title:
    lines = [line for line in lines if not _is_personal(line)]
    unit, lead = (next(filter(None, map(fact, lines)), "") for fact in (_unit, _lead))
    stated = re.search(r"date format ([dM])", " ".join(lines))
    day_first = stated[1] == "d" if stated else None
    # The date and the time may stand on one line or on two.
    start = " ".join(line for line in lines if TITLE["start"].search(words(line)))
    return Title(
        [each for line in lines for each in _rates(line)],
        unit,
        lead,
        read_moment(start, day_first),
        day_first,
    )


def is_title(line: str, cells: list[str]) -> bool:
    """Whether a line that is wide enough for a header is a key with its value instead."""
    if sum(map(bool, cells)) > 2:
        return False
    facts = _is_personal(line), _unit(line), _lead(line), _rates(line)
    return any((*facts, _HERTZ.search(line), CLOCK.search(line)))


def _is_personal(line: str) -> bool:
    return bool(TITLE["name"].match(words(line)) or TITLE["birth"].search(words(line)))


def _rates(line: str) -> list[tuple[str, float | None]]:
    """Each number that is called a sample rate, with the other words of its key."""
    line = re.sub(r"[_'\u2019]|(?<=[a-z])(?<![^a-z]k)(?=[A-Z][a-z])", " ", line)
    rates: list[tuple[str, float | None]] = []
    end = 0
    for match in _RATE.finditer(line):
        before = re.split(r"[,;:=\t|]", line[end : match.start()])[-1]
        end = match.end()
        if match["unit"] and not any(TITLE[k].match(match["unit"]) for k in ("hertz", "filler")):
            continue  # FS may be a full scale, in g.
        subject = TITLE["filler"].sub("", words(f"{before} {match['after']}".lower())).strip()
        is_kilo = "khz" in match[0].lower()
        rate = float(match["number"].replace(",", ".")) * 1000**is_kilo
        # 1,000 Hz may be one or a thousand. Apple's 512,000 hertz can only be 512.
        is_doubtful = re.fullmatch(r"[1-9][,.]\d00", match["number"]) and not is_kilo
        rates.append((subject, None if is_doubtful else rate))
    return rates


def _is_about(subject: str, name: str, unit: str) -> bool:
    if sensor := sensor_named(subject):
        return sensor == sensor_of(name)
    if TITLE["ecg"].fullmatch(subject):
        return bool(TITLE["ecg"].search(words(name))) or standard_unit(unit)[0] == "mV"
    return bool(subject) and set(subject.split()) <= set(words(name).split())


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

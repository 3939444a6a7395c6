"""Text and dates as the headers of EDF and WFDB files really hold them."""

import re
from contextlib import suppress
from datetime import date

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


def decode(stored: bytes) -> str:
    """Text from UTF-8, or else from Latin-1. Older writers use that, and neither says so."""
    try:
        return stored.decode()
    except UnicodeDecodeError:
        return stored.decode("latin-1")


def unambiguous_date(text: str) -> date | None:
    """The date in `2024-02-01`, `01-Feb-2024` or `13.02.2024`, but none in `01-02-2024`."""
    match re.split(r"[-/.]", text.lower()):
        case [year, month, day] if len(year) == 4 and year.isdecimal():
            orders = [(month, day)]
        case [first, second, year] if len(year) == 4:
            orders = [(first, second), (second, first)]
        case _:
            return None
    readings = set()
    for month, day in orders:
        with suppress(ValueError, OverflowError):
            number = _MONTHS.index(month[:3]) + 1 if month.isalpha() else int(month)
            readings.add(date(int(year), number, int(day)))
    return readings.pop() if len(readings) == 1 else None

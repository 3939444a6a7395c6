"""Folders that are one recording: a file a sensor, over the same time."""

import re
from collections.abc import Iterable
from pathlib import Path

from subnyq.errors import SubnyqError
from subnyq.io.channels import sensor_of
from subnyq.io.conventions.vocabulary import words
from subnyq.io.options import Options
from subnyq.io.text.reader import TEXT_SUFFIXES, Table, TextSource
from subnyq.io.units import standard_unit


def open_folder(folder: Path, options: Options) -> TextSource:
    files = [each for each in listing(folder) if each.suffix.lower() in TEXT_SUFFIXES]
    tables = sensor_tables(files, options)
    if not tables:
        raise SubnyqError(
            f"{folder}: is not one recording: its files don't hold different sensors over "
            "overlapping times. Give one of the files, or run the folder as a batch."
        )
    used = [table.path for table in tables]
    others = [file.name for file in files if file not in used]
    return TextSource(tables, [f"no sensor was found in {', '.join(others)}"] if others else [])


def listing(folder: Path) -> list[Path]:
    """What is in `folder` and not hidden, in order."""
    try:
        return sorted(each for each in folder.iterdir() if not each.name.startswith("."))
    except OSError as error:
        raise SubnyqError(f"{folder}: {error.strerror}. Check its permissions.") from error


def sensor_tables(files: Iterable[Path], options: Options) -> list[Table]:
    """The tables that make one recording of `files`; none if they are separate recordings."""
    tables: list[Table] = []
    seen: set[str] = set()
    for file in files:
        try:
            table = Table(file, options)
        except SubnyqError:
            continue  # Apps put notes and lists of settings beside their signals.
        sensors = {_sensor(name, unit) for name, unit in table.signals.values()} - {""}
        # A batch shows by its second file, so thousands of files cost no more than two.
        if sensors & seen or (sensors and not table.is_dated):
            return []
        if sensors:
            seen |= sensors
            tables.append(table)
    if len(tables) > 1 and max(t.first_s for t in tables) >= min(t.last_s for t in tables):
        return []
    return tables


def _sensor(name: str, unit: str) -> str:
    """Two leads in two files are more likely two people than one."""
    if standard_unit(unit)[0] == "mV" or re.search(r"\be[ck]g\d*\b", words(name)):
        return "ecg"
    return sensor_of(name) or (unit and name.casefold())

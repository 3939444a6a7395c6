"""Whether a file that was found in a folder is meant as a recording, and if not, why not."""

import json
import re
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from subnyq.errors import SubnyqError
from subnyq.io.conventions.headings import split_unit
from subnyq.io.datasets.manifest import REQUIRED
from subnyq.io.files import STAMP
from subnyq.io.readers import SUFFIXES, is_stream
from subnyq.io.text.cells import SEPARATORS, open_text
from subnyq.io.text.reader import TEXT_SUFFIXES
from subnyq.io.text.sheets import find_header
from subnyq.io.text.sniffing import NUMBER

INDEX_FILES = ("index.csv", "index.html")

FORMAT = "is in no format that subnyq reads"
HEADERLESS = "has no WFDB header that names it"
HIDDEN = "is hidden"
INDEX = "has the name of a batch's index"
MANIFEST = "is a manifest"
PHONE = "describes a phone"
RESULT = "holds an earlier result"
SPECIAL = "is a pipe, a socket or a device"
UNREACHABLE = "is a broken link, or may not be opened"
WORDS = "holds words, not samples"

_HEAD_CHARACTERS = 1 << 13


def why_skipped(path: Path, mode: int) -> str | None:
    """None for a folder to search, and for a recording, be it damaged or out of reach.

    `mode` is that of `stat`, or 0 if that failed.
    """
    if path.name.startswith("."):
        return HIDDEN
    if stat.S_ISDIR(mode):
        return PHONE if _is_phyphox_metadata(path) else None
    if mode and not stat.S_ISREG(mode):
        return SPECIAL
    if path.name in INDEX_FILES:
        return INDEX
    suffix = path.suffix.lower()
    is_archive = suffix == ".gz" and Path(path.stem).suffix.lower() not in TEXT_SUFFIXES
    if is_archive or not (suffix in SUFFIXES or is_stream(path)):
        return UNREACHABLE if not mode else HEADERLESS if suffix in (".dat", ".atr") else FORMAT
    return _why_no_table(path) if mode and suffix in TEXT_SUFFIXES else None


def why_bookkeeping(path: Path) -> str | None:
    """The reasons for which even a file that was named is skipped."""
    if path.name in INDEX_FILES:
        return INDEX
    if _is_phyphox_metadata(path):
        return PHONE
    return MANIFEST if _is_manifest(_head(path)) else None


def result_files(folder: Path, files: Sequence[Path]) -> set[Path]:
    """Those of a result folder's files that are no inputs. Without a sound stamp, all of them."""
    try:
        written = set(json.loads((folder / STAMP).read_bytes())["files"])
    except OSError, ValueError, LookupError, TypeError:
        return set(files)
    copy_or_segment = re.compile(r"-edited-\d+|_(\d{4,}|layout)(?=\.hea$)")
    return {
        path
        for path in files
        if not written.isdisjoint((path.name, copy_or_segment.sub("", path.name)))
        or _is_table_of_spans(_head(path))
    }


def _is_table_of_spans(lines: list[str]) -> bool:
    """Such as a reviewer's corrections, or a copy of the episodes."""
    return bool(lines) and "start_s" in lines[0] and "end_s" in lines[0]


def _is_phyphox_metadata(folder: Path) -> bool:
    with suppress(OSError):
        return folder.name == "meta" and (folder / "device.csv").is_file()
    return False


def _why_no_table(path: Path) -> str | None:
    lines = _head(path)
    if _is_manifest(lines):
        return MANIFEST
    if not lines and path.stat().st_size:
        return None  # It can't be opened or decoded, and reading it will say so.
    if lines and any(split_unit(cell)[1] for cell in re.split(r"[,;\t]", lines[0])[1:]):
        return None  # Its header gives units, whatever went wrong below.
    words = [
        line.translate(str.maketrans(f'{SEPARATORS}"−', " " * 6)).split() for line in lines[-20:]
    ]
    if 2 * sum(any(map(NUMBER.fullmatch, line)) for line in words) > len(words):
        return None
    # Prose and tables of words are no recordings. Any other CSV is one that went wrong.
    is_words = path.suffix.lower() == ".txt" or sum(len(line) > 1 for line in words) >= 2
    return WORDS if is_words else None


def _is_manifest(lines: list[str]) -> bool:
    return (
        find_header([line for line in lines if "subject" in line.casefold()], REQUIRED) is not None
    )


def _head(path: Path) -> list[str]:
    with suppress(SubnyqError, OSError):
        if path.suffix.lower() in TEXT_SUFFIXES and path.is_file():
            with open_text(path) as file:
                return [line for line in file.read(_HEAD_CHARACTERS).split("\n") if line.strip()]
    return []

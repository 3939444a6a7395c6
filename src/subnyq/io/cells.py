"""Lines, cells and numbers of text tables: what recordings and manifests have in common."""

import csv
import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from subnyq.errors import SubnyqError

SEPARATORS = "\t;|,"
# A mark before exactly three digits may be a decimal mark or may group thousands.
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise SubnyqError(f"{path}: is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise SubnyqError(f"{path}: is not a whole gzip file. Copy or export it again.") from None
    except csv.Error as error:
        raise SubnyqError(f"{path}: is not a table ({error}). Check its quotes.") from error
    except OSError as error:
        raise SubnyqError(f"{path}: {error.strerror}. Check the path.") from error


def split_cells(line: str, separator: str) -> list[str]:
    """A line's cells, without their padding and quotes."""
    line = line.strip() if separator == " " else line
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip().strip("'") for cell in cells]


def is_comment(cells: list[str]) -> bool:
    """A row may start with a subject such as `#12`, or a spreadsheet's `#DIV/0!`."""
    return cells[0].startswith("# ") or (cells[0].startswith("#") and not any(cells[1:]))


def find_decimal_mark(numbers: Iterable[str]) -> str:
    """A comma if some number can only be read with one."""
    return "," if any("," in each and not GROUPED.fullmatch(each) for each in numbers) else "."

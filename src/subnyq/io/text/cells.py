"""Lines, cells and numbers of text tables: what recordings and manifests have in common."""

import csv
import gzip
import io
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
_ACCOUNTING = re.compile(r"\((\d[\d.,]*|[.,]\d+)\)|(\d[\d.,]*)-")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
_SAMPLE_BYTES = 1 << 18


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """The file as text, in the encoding that its head shows."""
    from charset_normalizer import from_bytes

    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            head = file.read(_SAMPLE_BYTES)
            if len(head) == _SAMPLE_BYTES:
                # Before an ASCII byte at an even place, no encoding is inside a character.
                head = head[: 2 * (len(head[::2].rstrip(bytes(range(128, 256)))) - 1)]
            # It rates prose for mess, and a table is all mess: one character is enough to rate.
            match = from_bytes(
                head, steps=1, chunk_size=1, cp_isolation=["utf_8", "utf_16", "cp1252"]
            ).best()
            if match is None:
                raise UnicodeError
            file.seek(0)
            encoding = match.encoding.replace("utf_8", "utf_8_sig")
            # A head in ASCII fits both, and a later accent can only be in words, which aren't read.
            with io.TextIOWrapper(file, encoding, "backslashreplace") as text:
                yield text
    except UnicodeError:
        raise SubnyqError(
            f"{path}: is not text in UTF-8, UTF-16 or Windows-1252. Save it as 'CSV UTF-8'."
        ) from None
    except EOFError, zlib.error, gzip.BadGzipFile:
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


def signed(cells: list[str]) -> list[str]:
    """Spreadsheets may write -0.5 as `(0.5)` or `0.5-`."""
    return [
        f"-{match[1] or match[2]}" if (match := _ACCOUNTING.fullmatch(cell)) else cell
        for cell in cells
    ]


def is_comment(cells: list[str]) -> bool:
    """A row may start with a subject such as `#12`, or a spreadsheet's `#DIV/0!`."""
    if _SPREADSHEET_ERROR.fullmatch(cells[0]):
        return False
    return cells[0].startswith("# ") or (cells[0].startswith("#") and not any(cells[1:]))


def find_decimal_mark(numbers: Iterable[str]) -> str:
    """A comma if some number can only be read with one."""
    return "," if any("," in each and not GROUPED.fullmatch(each) for each in numbers) else "."

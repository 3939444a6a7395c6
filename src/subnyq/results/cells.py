"""What keeps a cell of a table the text that it was."""

from typing import NamedTuple, TextIO


class LineFeeds(NamedTuple):
    """Ends rows with LF. Told to do so itself, `csv` would leave a CR in a cell unquoted."""

    file: TextIO

    def write(self, row: str) -> int:
        return self.file.write(row[:-2] + "\n")


def as_text(text: str) -> str:
    """Stop a spreadsheet from running a cell as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text

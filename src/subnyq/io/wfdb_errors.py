"""The wfdb package's failures, as messages for users."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from subnyq.errors import SubnyqError


@contextmanager
def explained(path: Path, cause: str) -> Iterator[None]:
    """Blame any failure on `path`: for bad files, wfdb raises every type down to `Exception`."""
    try:
        yield
    except FileNotFoundError as error:
        missing = Path(error.filename or path).name
        raise SubnyqError(
            f"{path}: {missing} is missing. Keep all of a record's files in one folder."
        ) from error
    except Exception as error:
        detail = textwrap.shorten(str(error), 120, placeholder="...")
        raise SubnyqError(f"{path}: {cause} ({detail}). Copy or export it again.") from error

"""The wfdb package's failures, as messages for users."""

import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from subnyq.errors import SubnyqError


@contextmanager
def explained(path: Path, cause: str, remedy: str) -> Iterator[None]:
    """Blame any failure on `path`: for bad files, wfdb raises every type down to `Exception`.

    Its warnings are dropped. It would repeat them for each chunk, and a recording has its notes.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except FileNotFoundError as error:
        missing = Path(error.filename or path).name
        raise SubnyqError(
            f"{path}: {missing} is missing. Keep all of a record's files in one folder."
        ) from error
    except PermissionError as error:
        denied = Path(error.filename or path).name
        raise SubnyqError(f"{path}: Permission denied. Check that {denied} may be read.") from error
    except ImportError as error:
        package = error.name or "soundfile"  # FLAC's decoder is wfdb's one optional need here.
        raise SubnyqError(f"{path}: needs {package}. Run: pip install {package}") from error
    except Exception as error:
        detail = textwrap.shorten(str(error), 120, placeholder="...")
        raise SubnyqError(f"{path}: {cause} ({detail}). {remedy}") from error

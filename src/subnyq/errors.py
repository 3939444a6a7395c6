"""The one exception that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager


class SubnyqError(ValueError):
    """Bad input or usage. The message names the file, the cause and the remedy."""


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the file's name in front of errors from code that doesn't know it."""
    try:
        yield
    except SubnyqError as error:
        if str(error).startswith(str(source)):
            raise
        raise SubnyqError(f"{source}: {error}") from error

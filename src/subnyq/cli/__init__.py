"""The `subnyq` command: it parses, calls the public API and prints."""

import io
import sys

from subnyq.errors import SubnyqError

INTERRUPTED = 130


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # for names that it can't encode
    try:
        sys.exit(_run())
    except KeyboardInterrupt:  # also while the imports below are under way
        sys.exit(INTERRUPTED)


def _run() -> int | None:
    import typer

    from subnyq.cli.commands import app
    from subnyq.cli.printing import complain

    try:
        status: int | None = app(prog_name="subnyq", standalone_mode=False)
        return status
    except typer.Abort:
        return INTERRUPTED
    except SubnyqError as error:
        complain(str(error))
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except typer.TyperException as error:
        complain(f"{error.format_message()} See subnyq --help.")
    return 2

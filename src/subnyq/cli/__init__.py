"""The `subnyq` command: it parses, calls the public API and prints."""

import sys

from subnyq.cli.commands import app
from subnyq.cli.printing import complain
from subnyq.errors import SubnyqError


def main() -> None:
    import typer

    try:
        status = app(prog_name="subnyq", standalone_mode=False)
    except SubnyqError as error:
        complain(str(error))
        status = 2
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        status = 2
    except typer.Abort:
        status = 130
    except typer.TyperException as error:
        complain(f"{error.format_message()} See subnyq --help.")
        status = 2
    sys.exit(status)

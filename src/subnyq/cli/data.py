"""`subnyq data`: the named data sets."""

from typing import Annotated

import typer

from subnyq.cli.printing import progress_bars, say

app = typer.Typer(help="List and download the named data sets.", no_args_is_help=True)


@app.command("list")
def list_sets() -> None:
    """Show each data set with its credit and licence, and whether it is here."""
    from subnyq.io.datasets.named import NAMED_SETS, data_folder, is_present

    say(f"Data sets live in {data_folder()}")
    for name, named in NAMED_SETS.items():
        say(f"\n{name}: {'present' if is_present(name) else 'not fetched'}\n  {named.credit}")


@app.command("fetch")
def fetch_set(
    name: Annotated[str, typer.Argument(help="A name from `subnyq data list`.")],
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="A server with the publisher's paths.")
    ] = None,
) -> None:
    """Download a data set from its publisher, and check it."""
    from subnyq.io.datasets.fetch import fetch
    from subnyq.io.datasets.named import find_named

    say(find_named(name).credit)
    with progress_bars() as progress:
        folder = fetch(name, mirror=mirror, progress=progress)
    say(f"{name} is in {folder}")

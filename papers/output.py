"""A paper's command line, and the folder of tables and figures that it writes."""

import argparse
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib.figure import Figure

Table = dict[str, dict[str, float | str]]
"""Cells by row, then by column. A row may lack a column."""

PANEL_INCHES = 4.4, 3.3


def parse_options(description: str, name: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(f"python -m papers.{name}", description=description)
    parser.add_argument("-o", "--output", type=Path, default=Path("out", name))
    parser.add_argument("--quick", action="store_true", help="little data and little training")
    parser.add_argument("--seed", type=int, default=0, help="for training; the test side stays")
    return parser.parse_args()


class Output:
    """Tables are printed, and kept in `tables.md` and `tables.json` as they come."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._tables: dict[str, Table] = {}

    def table(self, title: str, table: Table) -> None:
        self._tables[title] = table
        print(markdown(title, table), flush=True)
        page = "\n".join(markdown(*each) for each in self._tables.items())
        (self._folder / "tables.md").write_text(page, encoding="utf-8")
        (self._folder / "tables.json").write_text(json.dumps(self._tables, indent=1, default=float))

    @contextmanager
    def figure(self, name: str, panels: int) -> Iterator:
        """Yield a row of axes, then save it."""
        width, height = PANEL_INCHES
        figure = Figure(figsize=(width * panels, height), layout="constrained")
        axes = figure.subplots(1, panels)
        yield axes
        for each in figure.axes:
            each.spines[["top", "right"]].set_visible(False)
        figure.savefig(self._folder / f"{name}.png", dpi=85)


def markdown(title: str, table: Table) -> str:
    columns = list(dict.fromkeys(column for row in table.values() for column in row))
    rows = [["", *columns], ["---"] * (len(columns) + 1)]
    rows += [[name, *(_cell(row.get(key, "")) for key in columns)] for name, row in table.items()]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _cell(value: float | str) -> str:
    return str(value) if isinstance(value, str | int) else f"{value:.2f}"

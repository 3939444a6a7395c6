"""Options that several commands share."""

import tomllib
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from subnyq.errors import SubnyqError

READING = "For files that don't say"


class Reconstruct(StrEnum):
    flagged = "flagged"
    all = "all"
    none = "none"


ModelName = Annotated[str, Argument(metavar="MODEL", help="A shipped model's name, or a path.")]
Data = Annotated[list[str], Argument(metavar="DATA...", help="Named data sets or manifests.")]
Level = Annotated[str | None, Option(help="Pin this level, and leave the controller out.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting of the recipe.")
]
Device = Annotated[Path | None, Option(metavar="FILE.toml", help="A profile for the energy model.")]
Int8 = Annotated[bool, Option("--int8", help="Classify in the arithmetic of the exported C.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Channel = Annotated[
    str | None,
    Option(help="A name, a number from 0, or a list with commas.", rich_help_panel=READING),
]
Rate = Annotated[float | None, Option(help="Samples a second.", rich_help_panel=READING)]
Unit = Annotated[
    str | None, Option(help="One a sensor, with commas: uV, or g,deg/s.", rich_help_panel=READING)
]


def parse_settings(assignments: list[str] | None) -> dict[str, object]:
    """Read values as TOML, and as plain text where they aren't."""
    settings: dict[str, object] = {}
    for assignment in assignments or []:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise SubnyqError(f"--set {assignment}: write KEY=VALUE, such as decoder.steps=40")
        try:
            settings[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key] = text
    return settings

"""`subnyq export`: a model as C, ONNX or Verilog."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

import subnyq
from subnyq.cli.options import Assignments, Device, ModelName, parse_settings
from subnyq.cli.printing import say, show_facts
from subnyq.errors import SubnyqError

HARDWARE = "hardware."


class Target(StrEnum):
    c = "c"
    onnx = "onnx"
    verilog = "verilog"


def export(
    model: ModelName,
    to: Annotated[Target, Option(help="What to write.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    name: Annotated[
        str | None, Option(help="For C: goes into every name, in place of the model's.")
    ] = None,
    assignments: Assignments = None,
    device: Device = None,
) -> None:
    """Write a model as a C library, as ONNX networks, or as a Verilog engine."""
    settings = parse_settings(assignments)
    keys = [key for key in settings if key.startswith(HARDWARE)]
    hardware = {key.removeprefix(HARDWARE): settings.pop(key) for key in keys}
    if hardware and to != Target.verilog:
        raise SubnyqError(f"--set {keys[0]}: is for --to verilog; leave it out")
    if name is not None and to != Target.c:
        raise SubnyqError("--name: is for --to c; leave it out")
    loaded = subnyq.load(model).changed(settings, device)
    match to:
        case Target.c:
            facts = subnyq.export.to_c(loaded, output, name=name)
        case Target.onnx:
            facts = subnyq.export.to_onnx(loaded, output)
        case Target.verilog:
            facts = subnyq.export.to_verilog(loaded, output, **hardware)
    say(f"Wrote {output}")
    show_facts(facts, "  ")

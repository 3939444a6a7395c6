"""Maps an export to an ECP5 with Yosys."""

import json
from collections import Counter
from pathlib import Path

from subnyq.hardware.tools import call

NETLIST = "engine.json"
# Mapping turns a latch into a loop through a LUT, so latches are looked for before it.
SCRIPT = (
    "read_verilog tscar_engine.v; proc; select -assert-none t:$*latch* t:$sr; "
    f"synth_ecp5 -top tscar_engine -json {NETLIST}; check -assert"
)


def synthesise(folder: Path) -> Counter[str]:
    """Write the netlist into `folder`, and count its cells. A latch or a loop is an error."""
    call(["yosys", "-q", "-p", SCRIPT], folder)
    top = json.loads((folder / NETLIST).read_text(encoding="utf-8"))["modules"]["tscar_engine"]
    return Counter(cell["type"] for cell in top["cells"].values())

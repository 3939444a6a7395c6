"""Builds an export's test bench with Verilator, and runs it on any model and inputs."""

import re
from pathlib import Path

import numpy as np

from subnyq.arrays import Indices
from subnyq.hardware.fixed_point import Words
from subnyq.hardware.images import memory_images, vectors
from subnyq.hardware.program import Program
from subnyq.hardware.reference import EngineOutput
from subnyq.hardware.tools import call

BUILD = "verilator --binary -Wno-lint --top-module tscar_bench tscar_bench.sv tscar_engine.v"
RUN = "obj_dir/Vtscar_bench"
_COUNTS = re.compile(r"label after (\d+) cycles, done after (\d+)")


class Bench:
    """Both methods return each window's measured cycles, to the label and in all.

    An output that differs from what is expected is an error. `stall` is the percentage of cycles
    in which a stream waits, and with `resets` each window is first cut short by a reset.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        call(BUILD.split(), self.folder)

    def run(self, *arguments: str, stall: int = 0, resets: bool = False) -> Indices:
        """Run the export's own model and vectors, unless `arguments` name others."""
        command = [str(self.folder / RUN), f"+stall={stall}", f"+resets={resets:d}", *arguments]
        return np.array(_COUNTS.findall(call(command, self.folder)), np.int64)

    def compare(
        self,
        program: Program,
        inputs: Words,
        expected: EngineOutput,
        *,
        stall: int = 0,
        resets: bool = False,
    ) -> Indices:
        """Load `program` through the configuration port, and run `inputs`."""
        files = {"model": memory_images(program), "vectors": vectors(program, inputs, expected)}
        for name, text in files.items():
            (self.folder / f"other_{name}.txt").write_text(text, encoding="utf-8")
        arguments = (f"+{name}=other_{name}.txt" for name in files)
        return self.run(*arguments, stall=stall, resets=resets)

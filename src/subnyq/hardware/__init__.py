"""The TS-CAR engine and its fixed-point reference. Only `circuit` needs Amaranth."""

from subnyq.hardware.core import Core
from subnyq.hardware.design import Design, Task
from subnyq.hardware.host import Host
from subnyq.hardware.program import Program, compile_model
from subnyq.hardware.reference import EngineOutput, run_reference, worst_cycles
from subnyq.hardware.simulation import Bench
from subnyq.hardware.stimuli import extreme_inputs
from subnyq.hardware.synthesis import synthesise

__all__ = [
    "Bench",
    "Core",
    "Design",
    "EngineOutput",
    "Host",
    "Program",
    "Task",
    "compile_model",
    "extreme_inputs",
    "run_reference",
    "synthesise",
    "worst_cycles",
]

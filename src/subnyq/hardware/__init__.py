"""The TS-CAR engine and its fixed-point reference. Only `circuit` needs Amaranth."""

from subnyq.hardware.design import Design
from subnyq.hardware.host import Host
from subnyq.hardware.program import Program, compile_model
from subnyq.hardware.reference import EngineOutput, run_reference

__all__ = ["Design", "EngineOutput", "Host", "Program", "compile_model", "run_reference"]

"""The TS-CAR engine and its fixed-point reference. Only `circuit` needs Amaranth."""

from subnyq.hardware.design import Design
from subnyq.hardware.host import Host
from subnyq.hardware.program import Program, compile_model
from subnyq.hardware.reference import Outcome, run_reference

__all__ = ["Design", "Host", "Outcome", "Program", "compile_model", "run_reference"]

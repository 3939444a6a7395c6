"""The engine in Amaranth."""

from subnyq.hardware.circuit.engine import Engine
from subnyq.hardware.circuit.netlist import to_verilog

__all__ = ["Engine", "to_verilog"]

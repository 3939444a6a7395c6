"""Writers of C, ONNX and Verilog. Each writes its folder whole or not at all, and returns facts."""

from subnyq.export.c import to_c
from subnyq.export.onnx import to_onnx
from subnyq.export.verilog import export_core as to_fista_core
from subnyq.export.verilog import export_verilog as to_verilog

__all__ = ["to_c", "to_fista_core", "to_onnx", "to_verilog"]

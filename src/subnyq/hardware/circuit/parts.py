"""Pipeline registers, and the rounding and saturation of `fixed_point` as logic."""

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib.data import StructLayout

from subnyq.hardware.design import Design
from subnyq.hardware.fixed_point import Format


def term_layout(design: Design) -> StructLayout:
    """One entry of a sparse row."""
    return StructLayout({"index": range(design.longest), "value": signed(design.data.bits)})


def delayed(m: Module, name: str, value: Value, cycles: int = 1, *, reset: bool = False) -> Signal:
    """Return `value` some cycles later. Only what steers needs a reset, and data doesn't."""
    for cycle in range(cycles):
        suffix = f"_{cycle + 1}" if cycles > 1 else ""
        register = Signal(value.shape(), name=name + suffix, reset_less=not reset)
        m.d.sync += register.eq(value)
        value = register
    return value


def saturate(value: Value, number: Format) -> Value:
    top = value[number.bits - 1 :]
    limit = Mux(value[-1], number.lowest, number.highest)
    return Mux(top.all() | ~top.any(), value, limit)[: number.bits].as_signed()


def drop_fraction(product: Value, number: Format) -> Value:
    return (product.shift_right(number.fraction_bits - 1) + 1).shift_right(1)

"""Shrinkage and momentum, one atom a cycle, while the products of the next block go on."""

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib.data import StructLayout
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import Component, In, Out

from subnyq.hardware.circuit.parts import delayed, drop_fraction, saturate, term_layout
from subnyq.hardware.design import Design

DEPTH = 8


class AtomUpdate(Component):  # type: ignore[misc]
    """Takes each atom's sum, advances its state, and says if the gradient must hear of it.

    The names are those of `reference`. Controls are held for a whole pass.
    """

    def __init__(self, design: Design) -> None:
        self._design = design
        word = signed(design.data.bits)
        super().__init__(
            {
                "sum": In(term_layout(design)),
                "valid": In(1),
                "last": In(1),
                "clear": In(1),  # the sum is the first descent, and the rest is zero
                "seed": In(1),  # the sum is the code to start from
                "final": In(1),  # report the code itself, and not its change
                "threshold": In(word),
                "deadband": In(word),
                "momentum": In(signed(design.coefficient.bits)),
                "news": Out(term_layout(design)),
                "report": Out(1),
                "done": Out(1),
                "atom": In(range(design.longest)),  # between passes
                "code": Out(word),  # that atom's, a cycle later
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        design, data = self._design, self._design.data
        layout = StructLayout(
            dict.fromkeys(["descent", "code", "point", "sent"], signed(data.bits))
        )
        m.submodules.atoms = atoms = Memory(shape=layout, depth=design.longest, init=[])
        write, read = atoms.write_port(), atoms.read_port()
        m.d.comb += [
            read.addr.eq(Mux(self.valid, self.sum.index, self.atom)),
            self.code.eq(read.data.code),
        ]
        # Cycles are counted from the sum's.
        old = Signal(layout)  # 1
        m.d.comb += old.eq(Mux(self.clear, 0, read.data))
        total = delayed(m, "total", self.sum.value)  # 1

        descent = delayed(m, "descent", saturate(old.descent + Mux(self.seed, 0, total), data))  # 2
        stepped = saturate(delayed(m, "old_point", old.point) + descent, data)
        moved = Mux(self.seed, delayed(m, "start", total), Mux(self.clear, 0, stepped))
        code = delayed(m, "shrunk", self._shrink(delayed(m, "moved", moved)))  # 4
        change = delayed(m, "change", saturate(code - delayed(m, "old_code", old.code, 3), data))
        push = delayed(m, "push", change * self.momentum)  # 6
        code = delayed(m, "held_code", code, 2)  # 6
        point = delayed(m, "point", saturate(code + drop_fraction(push, design.coefficient), data))
        sent = delayed(m, "old_sent", Mux(self.final, 0, old.sent), 6)  # 7
        news = delayed(m, "gap", saturate(point - sent, data))  # 8
        matters = (news > self.deadband) | (news < -self.deadband)

        valid = delayed(m, "writing", self.valid, DEPTH, reset=True)
        index = delayed(m, "index", self.sum.index, DEPTH)
        m.d.comb += [
            write.en.eq(valid),
            write.addr.eq(index),
            write.data.descent.eq(delayed(m, "new_descent", descent, DEPTH - 2)),
            write.data.code.eq(delayed(m, "new_code", code, DEPTH - 6)),
            write.data.point.eq(delayed(m, "new_point", point)),
            write.data.sent.eq(delayed(m, "held_sent", sent) + Mux(matters, news, 0)),
            self.news.index.eq(index),
            self.news.value.eq(news),
            self.report.eq(valid & matters),
            self.done.eq(delayed(m, "ending", self.last, DEPTH, reset=True)),
        ]
        return m

    def _shrink(self, moved: Value) -> Value:
        below, above = moved + self.threshold, moved - self.threshold
        return Mux(below < 0, below, Mux(above < 0, 0, above))[: len(moved)].as_signed()

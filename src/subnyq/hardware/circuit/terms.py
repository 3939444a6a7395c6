"""The rows that products start from, kept as lists of (index, value) so that zeros cost nothing."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import Component, In, Out

from subnyq.hardware.circuit.parts import term_layout
from subnyq.hardware.design import Design

MEASUREMENTS = 2
"""The third list. The first two take turns: a pass reads one while it fills the other."""


class TermLists(Component):  # type: ignore[misc]
    def __init__(self, design: Design) -> None:
        self._design = design
        super().__init__(
            {
                "new": In(term_layout(design)),
                "store": In(1),  # `new` is a measurement
                "append": In(1),  # `new` joins the list being filled
                "restart": In(1),  # empty the list being filled
                "swap": In(1),  # with `restart`: first make it the one to read
                "dense": In(1),  # read the measurements
                "count": Out(range(design.longest + 1)),
                "slot": In(range(design.longest)),
                "term": Out(term_layout(design)),  # a cycle after `slot`
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        slot_bits = len(self.slot)
        m.submodules.lists = lists = Memory(shape=self.new.shape(), depth=3 << slot_bits, init=[])
        write, read = lists.write_port(), lists.read_port()
        reading = Signal()
        length, filled = Signal.like(self.count), Signal.like(self.count)

        appended = Cat(filled[:slot_bits], ~reading)
        m.d.comb += [
            write.addr.eq(Mux(self.store, MEASUREMENTS << slot_bits | self.new.index, appended)),
            write.data.eq(self.new),
            write.en.eq(self.store | self.append),
            read.addr.eq(Cat(self.slot, Mux(self.dense, MEASUREMENTS, reading))),
            self.term.eq(read.data),
            self.count.eq(Mux(self.dense, self._design.measurements, length)),
        ]
        with m.If(self.restart):
            m.d.sync += filled.eq(0)
            with m.If(self.swap):
                m.d.sync += [reading.eq(~reading), length.eq(filled)]
        with m.Elif(self.append):
            m.d.sync += filled.eq(filled + 1)
        return m

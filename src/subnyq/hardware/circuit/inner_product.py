"""The one unit that does every matrix product of both stages."""

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib.data import StructLayout
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import Component, In, Out

from subnyq.hardware.circuit.parts import delayed, drop_fraction, saturate, term_layout
from subnyq.hardware.design import Design, Matrix


class InnerProduct(Component):  # type: ignore[misc]
    """Multiplies a list of terms by a matrix, a block of columns at a time.

    Each multiplier has its own bank and accumulator, and works on one column of the block. The
    paper's adder tree takes ten entries of the row at once, and so can skip only ten zeros in a
    row. Here all multipliers take the same entry, so any zero can go, and banks never conflict.
    """

    def __init__(self, design: Design) -> None:
        self._design = design
        super().__init__(
            {
                "write": In(StructLayout(design.write_fields)),
                "writing": In(1),
                "matrix": In(Matrix),  # held from `start` to the last sum
                "start": In(1),
                "count": In(range(design.longest + 1)),
                "slot": Out(range(design.longest)),
                "term": In(term_layout(design)),  # a cycle after `slot`
                "sum": Out(term_layout(design)),
                "valid": Out(1),
                "last": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        base, rows, last_column, last_base = self._placement(m)
        block_base, used, ending = self._walk(m, base, rows, last_base)

        # Cycles are counted from the slot's. A bank has one port, which configuration borrows.
        wanted = delayed(m, "term_base", block_base) + self.term.index
        address = delayed(m, "address", Mux(self.writing, self.write.address, wanted))  # 2
        word = delayed(m, "word", self.write.word)
        value = delayed(m, "value", self.term.value, 3)  # 4
        adding = delayed(m, "adding", used, 5, reset=True)
        complete = delayed(m, "complete", ending, 6, reset=True)
        totals = []
        for lane in range(self._design.multipliers):
            coefficient = delayed(m, f"coefficient{lane}", self._bank(m, lane, address, word))  # 4
            product = delayed(m, f"product{lane}", coefficient * value)  # 5
            total = Signal(signed(self._design.accumulator_bits), name=f"total{lane}")  # 6
            m.d.sync += total.eq(Mux(complete, 0, total) + Mux(adding, product, 0))
            totals.append(total)
        self._drain(m, totals, complete, last_column)
        return m

    def _placement(self, m: Module) -> list[Signal]:
        """Look up the matrix's first address, rows, last column, and last block's address."""
        names = "base", "rows", "last_column", "last_base"
        fields = [Signal(range(self._design.bank_words), name=name) for name in names]
        with m.Switch(self.matrix):
            for matrix, at in self._design.placements.items():
                values = at.base, at.rows, at.columns - 1, at.end - at.rows
                with m.Case(matrix):
                    m.d.comb += [field.eq(each) for field, each in zip(fields, values, strict=True)]
        return fields

    def _walk(
        self, m: Module, base: Value, rows: Value, last_base: Value
    ) -> tuple[Value, Value, Value]:
        """Go through the list once a block. Return its address, and if a slot is used or last."""
        lanes = self._design.multipliers
        running, block_base = Signal(), Signal.like(base)
        slot = Signal(range(max(self._design.longest, lanes)))
        # A short list is padded with idle slots, to give the block before it time to drain.
        ending = running & (slot + 1 >= self.count) & (slot + 1 >= lanes)
        m.d.comb += self.slot.eq(slot)
        with m.If(self.start):
            m.d.sync += [running.eq(1), block_base.eq(base)]
        with m.Elif(ending):
            m.d.sync += [
                running.eq(block_base != last_base),
                block_base.eq(block_base + rows),
                slot.eq(0),
            ]
        with m.Elif(running):
            m.d.sync += slot.eq(slot + 1)
        return block_base, running & (slot < self.count), ending

    def _bank(self, m: Module, lane: int, address: Value, word: Value) -> Value:
        design = self._design
        bank = Memory(shape=signed(design.coefficient.bits), depth=design.bank_words, init=[])
        m.submodules[f"bank{lane}"] = bank
        write, read = bank.write_port(), bank.read_port()
        chosen = delayed(m, f"chosen{lane}", self.writing & (self.write.bank == lane))
        m.d.comb += [
            write.addr.eq(address),
            write.data.eq(word),
            write.en.eq(chosen),
            read.addr.eq(address),
            read.en.eq(~chosen),
        ]
        return read.data

    def _drain(self, m: Module, totals: list[Signal], complete: Value, last_column: Value) -> None:
        """Shift a block's sums out one a cycle, through one rounder."""
        design = self._design
        queue = [
            Signal.like(total, name=f"queue{lane}", reset_less=True)
            for lane, total in enumerate(totals)
        ]
        for place, total, behind in zip(queue, totals, [*queue[1:], queue[-1]], strict=True):
            m.d.sync += place.eq(Mux(complete, total, behind))

        waiting, column = Signal(range(design.multipliers + 1)), Signal.like(self.slot)
        last = waiting.any() & (column == last_column)
        with m.If(last):  # what is left of the block is padding
            m.d.sync += [waiting.eq(0), column.eq(0)]
        with m.Elif(waiting.any()):
            m.d.sync += [waiting.eq(waiting - 1), column.eq(column + 1)]
        with m.If(complete):
            m.d.sync += waiting.eq(design.multipliers)
        m.d.sync += [
            self.sum.index.eq(column),
            self.sum.value.eq(saturate(drop_fraction(queue[0], design.coefficient), design.data)),
            self.valid.eq(waiting.any()),
            self.last.eq(last),
        ]

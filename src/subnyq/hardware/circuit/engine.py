"""The top level: ports, configuration, and the flow of Algorithm 4."""

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib import stream
from amaranth.lib.data import StructLayout
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import Component, In, Out

from subnyq.hardware.circuit.inner_product import InnerProduct
from subnyq.hardware.circuit.terms import TermLists
from subnyq.hardware.circuit.update import AtomUpdate
from subnyq.hardware.design import Design, Matrix, Register


class Engine(Component):  # type: ignore[misc]
    """Classifies a window's measurements, and reconstructs them if their label is flagged."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._lists = TermLists(design)
        self._product = InnerProduct(design)
        self._update = AtomUpdate(design)
        self._matrix = Signal(Matrix, name="matrix")
        self._step = Signal(range(design.most_steps), name="step")
        # A reset drops the window, and keeps the model.
        self._registers = {
            register: Signal(
                design.write_fields["word"], name=register.name.lower(), reset_less=True
            )
            for register in Register
        }
        word = signed(design.data.bits)
        verdict = StructLayout({"label": design.label_bits, "flagged": 1})
        super().__init__(
            {
                "configuration": In(stream.Signature(StructLayout(design.write_fields))),
                "measurements": In(stream.Signature(word)),
                "label": Out(stream.Signature(verdict)),
                "coefficients": Out(stream.Signature(word)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.lists = lists = self._lists
        m.submodules.product = product = self._product
        m.submodules.update = update = self._update
        m.d.comb += [
            product.matrix.eq(self._matrix),
            product.count.eq(lists.count),
            product.term.eq(lists.term),
            lists.slot.eq(product.slot),
            lists.new.eq(update.news),
            lists.append.eq(update.report),
            update.sum.eq(product.sum),
            update.valid.eq(product.valid),
            update.last.eq(product.last),
            self.coefficients.payload.eq(update.code),
        ]
        self._steer(m, momentum=self._configure(m))
        self._choose_label(m)
        self._sequence(m)
        return m

    def _using(self, *matrices: Matrix) -> Value:
        return self._matrix.matches(*matrices)

    def _configure(self, m: Module) -> Value:
        """Send each write to its bank. Return the momentum of the present step."""
        design, write = self._design, self.configuration.payload
        writing = self.configuration.valid & self.configuration.ready
        table = Memory(shape=signed(design.coefficient.bits), depth=design.most_steps, init=[])
        m.submodules.momenta = table
        entry, lookup = table.write_port(), table.read_port()
        m.d.comb += [
            self._product.write.eq(write),
            self._product.writing.eq(writing),
            entry.addr.eq(write.address),
            entry.data.eq(write.word),
            entry.en.eq(writing & (write.bank == design.momentum_bank)),
            lookup.addr.eq(self._step),
        ]
        for address, register in self._registers.items():
            with m.If(writing & (write.bank == design.register_bank) & (write.address == address)):
                m.d.sync += register.eq(write.word)
        return lookup.data

    def _steer(self, m: Module, momentum: Value) -> None:
        """Set the units up for the present pass, long before its first sum arrives."""
        update = self._update
        projecting = self._using(Matrix.CLASSIFIER_PROJECTION, Matrix.DECODER_PROJECTION)
        stepping = self._using(Matrix.CLASSIFIER_GRAM, Matrix.DECODER_GRAM)
        classifying = self._using(Matrix.CLASSIFIER_GRAM)
        threshold, deadband, last_step = (
            Mux(classifying, self._registers[first], self._registers[second])
            for first, second in (
                (Register.CLASSIFIER_THRESHOLD, Register.DECODER_THRESHOLD),
                (Register.CLASSIFIER_DEADBAND, Register.DECODER_DEADBAND),
                (Register.CLASSIFIER_LAST_STEP, Register.DECODER_LAST_STEP),
            )
        )
        m.d.comb += [
            self._lists.dense.eq(projecting),
            # The transform reads the same code as the scores did.
            self._lists.swap.eq(stepping | self._using(Matrix.SCORES)),
        ]
        m.d.sync += [
            update.clear.eq(projecting),
            update.seed.eq(self._using(Matrix.TRANSFORM)),
            update.final.eq(stepping & (self._step == last_step[: len(self._step)])),
            update.threshold.eq(Mux(stepping, threshold, 0)),
            update.deadband.eq(Mux(update.final, 0, deadband)),
            update.momentum.eq(Mux(stepping & ~update.final, momentum, 0)),
        ]

    def _choose_label(self, m: Module) -> None:
        score, verdict = self._product.sum, self.label.payload
        best = Signal.like(score.value)
        scoring = self._product.valid & self._using(Matrix.SCORES)
        with m.If(scoring & ((score.index == 0) | (score.value > best))):
            m.d.sync += [best.eq(score.value), verdict.label.eq(score.index)]
        m.d.sync += verdict.flagged.eq(
            self._registers[Register.FLAGGED].bit_select(verdict.label, 1)
        )

    def _sequence(self, m: Module) -> None:
        design, lists, update = self._design, self._lists, self._update
        position = Signal(range(design.longest))  # in the stream coming in or going out

        def begin(matrix: Matrix) -> None:
            m.d.sync += [self._matrix.eq(matrix), self._step.eq(0), position.eq(0)]
            m.next = "start"

        with m.FSM():
            with m.State("receive"):
                between_windows = position == 0
                m.d.comb += [
                    self.configuration.ready.eq(between_windows),
                    self.measurements.ready.eq(~(between_windows & self.configuration.valid)),
                    lists.new.index.eq(position),
                    lists.new.value.eq(self.measurements.payload),
                    lists.store.eq(self.measurements.valid & self.measurements.ready),
                ]
                with m.If(lists.store):
                    m.d.sync += position.eq(position + 1)
                    with m.If(position == design.measurements - 1):
                        begin(Matrix.CLASSIFIER_PROJECTION)

            with m.State("start"):
                m.d.comb += [self._product.start.eq(1), lists.restart.eq(1)]
                m.next = "multiply"

            with m.State("multiply"), m.If(update.done):
                with m.If(self._using(Matrix.CLASSIFIER_PROJECTION)):
                    begin(Matrix.CLASSIFIER_GRAM)
                with m.Elif(self._using(Matrix.SCORES)):
                    m.next = "send label"
                with m.Elif(self._using(Matrix.DECODER_PROJECTION)):
                    begin(Matrix.TRANSFORM)
                with m.Elif(self._using(Matrix.TRANSFORM)):
                    begin(Matrix.DECODER_GRAM)
                with m.Elif(~update.final):
                    m.d.sync += self._step.eq(self._step + 1)
                    m.next = "start"
                with m.Elif(self._using(Matrix.CLASSIFIER_GRAM)):
                    m.next = "append constant"
                with m.Else():
                    m.next = "fetch"

            with m.State("append constant"):
                m.d.comb += [
                    lists.new.index.eq(design.classifier_atoms),
                    lists.new.value.eq(design.data.one),
                    lists.append.eq(1),
                ]
                begin(Matrix.SCORES)

            with m.State("send label"):
                m.d.comb += self.label.valid.eq(1)
                with m.If(self.label.ready & self.label.payload.flagged):
                    begin(Matrix.DECODER_PROJECTION)
                with m.Elif(self.label.ready):
                    m.next = "receive"

            with m.State("fetch"):  # the memory answers a cycle late
                m.next = "send coefficients"

            with m.State("send coefficients"):
                m.d.comb += [self.coefficients.valid.eq(1), update.atom.eq(position)]
                with m.If(self.coefficients.ready & (position == design.decoder_atoms - 1)):
                    m.d.sync += position.eq(0)
                    m.next = "receive"
                with m.Elif(self.coefficients.ready):
                    m.d.comb += update.atom.eq(position + 1)
                    m.d.sync += position.eq(position + 1)

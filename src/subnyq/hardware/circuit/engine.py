"""The top level: ports, configuration, and the flow of Algorithm 4."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import stream
from amaranth.lib.data import StructLayout
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import Component, In, Out

from subnyq.hardware.circuit.inner_product import InnerProduct
from subnyq.hardware.circuit.terms import TermLists
from subnyq.hardware.circuit.update import AtomUpdate
from subnyq.hardware.design import Design, Matrix, Register, Task


class Engine(Component):  # type: ignore[misc]
    """Does the task in its register on one window after another."""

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
        ports = {
            "configuration": In(stream.Signature(StructLayout(design.write_fields))),
            "measurements": In(stream.Signature(word)),
            **({"label": Out(stream.Signature(verdict))} if design.labels else {}),
            "coefficients": Out(stream.Signature(word)),
        }
        super().__init__(ports)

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
        self._configure(m)
        self._steer(m)
        if self._design.labels:
            self._choose_label(m)
        self._sequence(m)
        return m

    def _using(self, *matrices: Matrix) -> Value:
        return self._matrix.matches(*matrices)

    def _doing(self, task: Task) -> Value:
        """Any number that names no task of this design stands for its first."""
        written, (usual, *others) = self._registers[Register.TASK], self._design.tasks
        return ~written.matches(*others) if task == usual else written.matches(*{task} & {*others})

    def _written(self, bank: int) -> Value:
        port = self.configuration
        return port.valid & port.ready & (port.payload.bank == bank)

    def _configure(self, m: Module) -> None:
        port, write = self.configuration, self.configuration.payload
        m.d.comb += [
            self._product.write.eq(write),
            self._product.writing.eq(port.valid & port.ready),
        ]
        for address, register in self._registers.items():
            with m.If(self._written(self._design.register_bank) & (write.address == address)):
                m.d.sync += register.eq(write.word)

    def _table(self, m: Module, name: str, bank: int, bits: int, address: Value) -> Value:
        """Add a small memory that configuration fills, and return its word at `address`."""
        m.submodules[name] = table = Memory(shape=signed(bits), depth=1 << len(address), init=[])
        entry, lookup, write = table.write_port(), table.read_port(), self.configuration.payload
        m.d.comb += [
            entry.addr.eq(write.address),
            entry.data.eq(write.word),
            entry.en.eq(self._written(bank)),
            lookup.addr.eq(address),
        ]
        return lookup.data

    def _steer(self, m: Module) -> None:
        """Set the units up for the present pass, long before its first sum arrives."""
        design, update = self._design, self._update
        projecting = self._using(Matrix.CLASSIFIER_PROJECTION, Matrix.DECODER_PROJECTION)
        stepping = self._using(Matrix.CLASSIFIER_GRAM, Matrix.DECODER_GRAM)
        classifying = self._using(Matrix.CLASSIFIER_GRAM)
        threshold, last_step = (
            Mux(classifying, self._registers[first], self._registers[second])
            for first, second in (
                (Register.CLASSIFIER_THRESHOLD, Register.DECODER_THRESHOLD),
                (Register.CLASSIFIER_LAST_STEP, Register.DECODER_LAST_STEP),
            )
        )
        # A pass chooses the terms of the next step, by that step's deadband.
        next_step = Mux(stepping, self._step + 1, 0)[: len(self._step)]
        deadband = self._table(
            m, "deadbands", design.deadband_bank, design.data.bits, Cat(next_step, ~classifying)
        )
        momentum = self._table(
            m, "momenta", design.momentum_bank, design.coefficient.bits, self._step
        )
        # The transform reads the code that the scores did, or that the host has just sent.
        given = self._using(Matrix.DECODER_PROJECTION) & self._doing(Task.DECODE)
        m.d.comb += [
            self._lists.dense.eq(projecting),
            self._lists.swap.eq(stepping | self._using(Matrix.SCORES) | given),
        ]
        m.d.sync += [
            update.clear.eq(projecting),
            update.seed.eq(self._using(Matrix.TRANSFORM)),
            update.final.eq(stepping & (self._step == last_step[: len(self._step)])),
            update.threshold.eq(Mux(stepping, threshold, 0)),
            update.deadband.eq(Mux(update.final | projecting, 0, deadband)),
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
                with m.If(lists.store & (position == design.measurements - 1)):
                    with m.If(self._doing(Task.DECODE)):
                        m.d.comb += lists.restart.eq(1)
                        m.d.sync += position.eq(0)
                        m.next = "receive code"
                    with m.Else():
                        begin(Matrix.CLASSIFIER_PROJECTION)

            with m.State("receive code"):
                m.d.comb += [
                    self.measurements.ready.eq(1),
                    lists.new.index.eq(position),
                    lists.new.value.eq(self.measurements.payload),
                    lists.append.eq(self.measurements.valid & self.measurements.payload.any()),
                ]
                with m.If(self.measurements.valid):
                    m.d.sync += position.eq(position + 1)
                    with m.If(position == design.classifier_atoms - 1):
                        m.next = "append constant"

            with m.State("start"):
                m.d.comb += [self._product.start.eq(1), lists.restart.eq(1)]
                m.next = "multiply"

            with m.State("multiply"), m.If(update.done):
                with m.If(self._using(Matrix.CLASSIFIER_PROJECTION)):
                    begin(Matrix.CLASSIFIER_GRAM)
                if design.labels:
                    with m.Elif(self._using(Matrix.SCORES)):
                        m.next = "send label"
                with m.Elif(self._using(Matrix.DECODER_PROJECTION)):
                    begin(Matrix.TRANSFORM)
                with m.Elif(self._using(Matrix.TRANSFORM)):
                    begin(Matrix.DECODER_GRAM)
                with m.Elif(~update.final):
                    m.d.sync += self._step.eq(self._step + 1)
                    m.next = "start"
                with m.Elif(self._using(Matrix.CLASSIFIER_GRAM) & self._doing(Task.LABEL)):
                    m.next = "append constant"
                with m.Else():
                    m.next = "fetch"

            with m.State("append constant"):
                m.d.comb += [
                    lists.new.index.eq(design.classifier_atoms),
                    lists.new.value.eq(design.data.one),
                    lists.append.eq(1),
                ]
                with m.If(self._doing(Task.LABEL)):
                    begin(Matrix.SCORES)
                with m.Else():
                    begin(Matrix.DECODER_PROJECTION)

            if design.labels:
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
                count = Mux(self._doing(Task.CODE), design.classifier_atoms, design.decoder_atoms)
                with m.If(self.coefficients.ready & (position + 1 == count)):
                    m.d.sync += position.eq(0)
                    m.next = "receive"
                with m.Elif(self.coefficients.ready):
                    m.d.comb += update.atom.eq(position + 1)
                    m.d.sync += position.eq(position + 1)

"""The engine in NumPy, exact to the bit and to the cycle.

It departs from Algorithm 2 of TS-CAR in one way. The gradient is never computed afresh: it is kept
from step to step, and corrected only for the coefficients that have moved by more than a deadband
since it last heard of them. Zeros that stay zero cost nothing, and nor does a coefficient that has
settled. What is held back is sent once it has added up, so the error doesn't grow with the steps.
"""

from typing import NamedTuple

import numpy as np

from subnyq.arrays import Flags, Indices
from subnyq.errors import SubnyqError
from subnyq.evaluation.cases import NO_LABEL
from subnyq.hardware.design import Matrix, Task
from subnyq.hardware.fixed_point import Words
from subnyq.hardware.program import Program, Schedule


class EngineOutput(NamedTuple):
    """One entry a window. Cycles count from the first measurement, on streams that never wait.

    A task other than `LABEL` gives coefficients for every window, and no label.
    """

    labels: Indices
    flagged: Flags
    coefficients: Words  # zeros where not flagged
    label_cycles: Indices
    cycles: Indices  # up to the window's last output


def run_reference(program: Program, inputs: Words) -> EngineOutput:
    """Do the program's task on rows of words of the data path, as they are sent to the engine."""
    design, count = program.design, len(inputs)
    if np.shape(inputs)[1:] != (width := design.input_words(program.task),):
        raise SubnyqError(
            f"the task {program.task.name} takes rows of {width} words, not {np.shape(inputs)}"
        )
    measurements, codes = np.hsplit(inputs, [design.measurements])
    first = _Passes(program, count, width)
    if program.task != Task.DECODE:
        descent = first.multiply(measurements, Matrix.CLASSIFIER_PROJECTION, dense=True)
        codes = first.solve(descent, 0 * descent, Matrix.CLASSIFIER_GRAM, program.classifier)
    labels, flagged = np.full(count, NO_LABEL), np.ones(count, bool)
    label_cycles = np.zeros(count, np.int64)
    first.cycles += 1  # the first word out is fetched, or else the constant joins the code
    if program.task == Task.CODE:
        return EngineOutput(labels, flagged, codes, label_cycles, first.cycles + codes.shape[1])

    codes = np.pad(codes, ((0, 0), (0, 1)), constant_values=design.data.one)
    if program.task == Task.LABEL:
        labels = first.multiply(codes, Matrix.SCORES).argmax(axis=1)
        first.cycles += 1  # the label goes out
        flagged, label_cycles = np.array(program.flagged)[labels], first.cycles.copy()

    second = _Passes(program, int(flagged.sum()), 1 + design.decoder_atoms)
    descent = second.multiply(measurements[flagged], Matrix.DECODER_PROJECTION, dense=True)
    start = second.multiply(codes[flagged], Matrix.TRANSFORM)
    coefficients = np.zeros((count, design.decoder_atoms), np.int64)
    coefficients[flagged] = second.solve(descent, start, Matrix.DECODER_GRAM, program.decoder)
    first.cycles[flagged] += second.cycles
    return EngineOutput(labels, flagged, coefficients, label_cycles, first.cycles)


def worst_cycles(program: Program) -> tuple[int, int]:
    """Bound the task's cycles to the label (0 if none) and to the last output, for any input."""
    design, task = program.design, program.task
    full = {
        matrix: int(design.pass_cycles(matrix, placement.rows))
        for matrix, placement in design.placements.items()
    }
    cycles, label = design.input_words(task) + 1, 0
    if task != Task.DECODE:
        cycles += full[Matrix.CLASSIFIER_PROJECTION]
        cycles += int(design.pass_cycles(Matrix.CLASSIFIER_GRAM, 0))  # it starts from zeros
        cycles += full[Matrix.CLASSIFIER_GRAM] * program.classifier.last_step
    if task == Task.CODE:
        return label, cycles + design.classifier_atoms
    if task == Task.LABEL:
        cycles = label = cycles + full[Matrix.SCORES] + 1
    cycles += full[Matrix.DECODER_PROJECTION] + full[Matrix.TRANSFORM]
    cycles += full[Matrix.DECODER_GRAM] * (program.decoder.last_step + 1)
    return label, cycles + 1 + design.decoder_atoms


class _Passes:
    """The arithmetic of one stage, with a count of each window's cycles."""

    def __init__(self, program: Program, windows: int, transfers: int) -> None:
        self._program = program
        self._design = program.design
        # Python's own integers take over where NumPy's would overflow.
        self._wide = np.int64 if program.design.accumulator_bits <= 64 else object
        self.cycles = np.full(windows, transfers, np.int64)

    def multiply(self, rows: Words, matrix: Matrix, *, dense: bool = False) -> Words:
        design = self._design
        terms = rows.shape[1] if dense else np.count_nonzero(rows, axis=1)
        self.cycles += design.pass_cycles(matrix, terms)
        sums = rows.astype(self._wide) @ self._program.matrices[matrix].astype(self._wide)
        return design.data.saturate(design.coefficient.drop_fraction(sums))

    def solve(self, descent: Words, start: Words, gram: Matrix, stage: Schedule) -> Words:
        """Run FISTA. `descent` is the gradient step −∇f/L, at first the one from zero."""
        saturate, rounded = self._design.data.saturate, self._design.coefficient.drop_fraction
        code, point, sent = start, start, np.zeros_like(start)
        for momentum, deadband in zip(
            self._program.momenta.tolist(), stage.deadbands, strict=False
        ):
            news = saturate(point - sent)
            news[np.abs(news) <= deadband] = 0
            sent = sent + news
            descent = saturate(descent + self.multiply(news, gram))
            moved = saturate(point + descent)
            shrunk = moved - np.clip(moved, -stage.threshold, stage.threshold)
            change = saturate(shrunk - code).astype(self._wide)
            code, point = shrunk, saturate(shrunk + rounded(change * momentum))
        return code

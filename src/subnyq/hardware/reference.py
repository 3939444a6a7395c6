"""The engine in NumPy, exact to the bit and to the cycle.

It departs from Algorithm 2 of TS-CAR in one way. The gradient is never computed afresh: it is kept
from step to step, and corrected only for the coefficients that have moved by more than a deadband
since it last heard of them. Zeros that stay zero cost nothing, and nor does a coefficient that has
settled. What is held back is sent once it has added up, so the error doesn't grow with the steps.
"""

from typing import NamedTuple

import numpy as np

from subnyq.arrays import Flags, Indices
from subnyq.hardware.design import Matrix
from subnyq.hardware.fixed_point import Words
from subnyq.hardware.program import Program, StageRegisters


class EngineOutput(NamedTuple):
    """One entry a window. Cycles count from the first measurement, on streams that never wait."""

    labels: Indices
    flagged: Flags
    coefficients: Words  # zeros where not flagged
    label_cycles: Indices
    cycles: Indices  # up to the window's last output


def run_reference(program: Program, inputs: Words) -> EngineOutput:
    """Run rows of measurements (windows, measurements), given as words of the data path."""
    design = program.design
    first = _Passes(program, len(inputs))
    descent = first.multiply(inputs, Matrix.CLASSIFIER_PROJECTION, dense=True)
    codes = first.solve(descent, np.zeros_like(descent), Matrix.CLASSIFIER_GRAM, program.classifier)
    codes = np.pad(codes, ((0, 0), (0, 1)), constant_values=design.data.one)
    labels = first.multiply(codes, Matrix.SCORES).argmax(axis=1)
    flagged = np.array(program.flagged)[labels]

    second = _Passes(program, int(flagged.sum()))
    descent = second.multiply(inputs[flagged], Matrix.DECODER_PROJECTION, dense=True)
    start = second.multiply(codes[flagged], Matrix.TRANSFORM)
    coefficients = np.zeros((len(inputs), design.decoder_atoms), np.int64)
    coefficients[flagged] = second.solve(descent, start, Matrix.DECODER_GRAM, program.decoder)

    label_cycles = first.cycles + _label_overhead(program)
    cycles = label_cycles.copy()
    cycles[flagged] += second.cycles + _coefficient_overhead(program)
    return EngineOutput(labels, flagged, coefficients, label_cycles, cycles)


def worst_cycles(program: Program) -> tuple[int, int]:
    """Bound the cycles to the label, and to the last coefficient, for any input at all."""
    design = program.design
    full = {
        matrix: int(design.pass_cycles(matrix, placement.rows))
        for matrix, placement in design.placements.items()
    }
    label = (
        _label_overhead(program)
        + full[Matrix.CLASSIFIER_PROJECTION]
        + int(design.pass_cycles(Matrix.CLASSIFIER_GRAM, 0))  # the first step starts from zeros
        + full[Matrix.CLASSIFIER_GRAM] * program.classifier.last_step
        + full[Matrix.SCORES]
    )
    return label, (
        label
        + full[Matrix.DECODER_PROJECTION]
        + full[Matrix.TRANSFORM]
        + full[Matrix.DECODER_GRAM] * (program.decoder.last_step + 1)
        + _coefficient_overhead(program)
    )


def _label_overhead(program: Program) -> int:
    """The measurements come in, the constant joins the code, and the label goes out."""
    return program.design.measurements + 2


def _coefficient_overhead(program: Program) -> int:
    """The first coefficient is fetched, and all go out."""
    return 1 + program.design.decoder_atoms


class _Passes:
    """The arithmetic of one stage, with a count of each window's cycles."""

    def __init__(self, program: Program, windows: int) -> None:
        self._program = program
        self._design = program.design
        # Python's own integers take over where NumPy's would overflow.
        self._wide = np.int64 if program.design.accumulator_bits <= 64 else object
        self.cycles = np.zeros(windows, np.int64)

    def multiply(self, rows: Words, matrix: Matrix, *, dense: bool = False) -> Words:
        design = self._design
        terms = rows.shape[1] if dense else np.count_nonzero(rows, axis=1)
        self.cycles += design.pass_cycles(matrix, terms)
        sums = rows.astype(self._wide) @ self._program.matrices[matrix].astype(self._wide)
        return design.data.saturate(design.coefficient.drop_fraction(sums))

    def solve(self, descent: Words, start: Words, gram: Matrix, stage: StageRegisters) -> Words:
        """Run FISTA. `descent` is the gradient step −∇f/L, at first the one from zero."""
        saturate, rounded = self._design.data.saturate, self._design.coefficient.drop_fraction
        code, point, sent = start, start, np.zeros_like(start)
        for momentum in self._program.momenta[: stage.last_step + 1].tolist():
            news = saturate(point - sent)
            news[np.abs(news) <= stage.deadband] = 0
            sent = sent + news
            descent = saturate(descent + self.multiply(news, gram))
            moved = saturate(point + descent)
            shrunk = moved - np.clip(moved, -stage.threshold, stage.threshold)
            change = saturate(shrunk - code).astype(self._wide)
            code, point = shrunk, saturate(shrunk + rounded(change * momentum))
        return code

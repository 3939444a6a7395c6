"""What synthesis fixes: sizes, widths, the memory map, and so the time that a product takes."""

from dataclasses import dataclass
from enum import Enum, IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from subnyq.arrays import Indices
from subnyq.hardware.fixed_point import Format

PIPELINE_CYCLES = 16
"""What a pass spends on starting, and on its last sum's way through both units."""


class Matrix(Enum):
    """The matrices, in the order of their use. A pass multiplies a sparse row by one of them."""

    CLASSIFIER_PROJECTION = 0
    CLASSIFIER_GRAM = 1
    SCORES = 2
    DECODER_PROJECTION = 3
    TRANSFORM = 4
    DECODER_GRAM = 5


class Task(IntEnum):
    """What the engine does with each window."""

    LABEL = 0  # measurements in; a label out, and if it is flagged the decoder's coefficients
    CODE = 1  # measurements in; stage one's code out
    DECODE = 2  # measurements and then stage one's code in; the decoder's coefficients out


class Register(IntEnum):
    CLASSIFIER_THRESHOLD = 0
    CLASSIFIER_LAST_STEP = 1
    DECODER_THRESHOLD = 2
    DECODER_LAST_STEP = 3
    FLAGGED = 4  # a bit for each label
    TASK = 5


class Placement(NamedTuple):
    """Entry (row, column) is in bank `column % multipliers`, in block `column // multipliers`.

    Its address is `base + block * rows + row`.
    """

    base: int
    rows: int
    columns: int
    blocks: int

    @property
    def end(self) -> int:
        return self.base + self.blocks * self.rows


@dataclass(frozen=True)
class Design:
    """Models with equal designs run on the same chip."""

    measurements: int
    classifier_atoms: int
    decoder_atoms: int  # 0 in a core, which has one stage
    labels: int  # 0 where the host judges the codes
    most_steps: int
    multipliers: int
    coefficient: Format
    data: Format

    @property
    def tasks(self) -> list[Task]:
        """The first is the one that a model starts with."""
        return (
            [Task.LABEL] * (self.labels > 0)
            + [Task.CODE]
            + [Task.DECODE] * (self.decoder_atoms > 0)
        )

    @cached_property
    def placements(self) -> dict[Matrix, Placement]:
        coarse, fine = self.classifier_atoms, self.decoder_atoms
        # The classifier's code ends in a constant 1, which brings in the intercepts.
        shapes = {
            Matrix.CLASSIFIER_PROJECTION: (self.measurements, coarse),
            Matrix.CLASSIFIER_GRAM: (coarse, coarse),
            Matrix.SCORES: (coarse + 1, self.labels),
            Matrix.DECODER_PROJECTION: (self.measurements, fine),
            Matrix.TRANSFORM: (coarse + 1, fine),
            Matrix.DECODER_GRAM: (fine, fine),
        }
        placements, base = {}, 0
        for matrix, (rows, columns) in shapes.items():
            if columns:
                placements[matrix] = Placement(base, rows, columns, -(-columns // self.multipliers))
                base = placements[matrix].end
        return placements

    @property
    def bank_words(self) -> int:
        return max(each.end for each in self.placements.values())

    @property
    def longest(self) -> int:
        """The most entries in any row that goes into a product or comes out of one."""
        return max(max(each.rows, each.columns) for each in self.placements.values())

    @property
    def accumulator_bits(self) -> int:
        """Enough that no sum overflows before it is rounded."""
        return self.coefficient.bits + self.data.bits + self.longest.bit_length()

    @property
    def label_bits(self) -> int:
        return max(self.labels - 1, 1).bit_length()

    @property
    def momentum_bank(self) -> int:
        return self.multipliers

    @property
    def deadband_bank(self) -> int:
        """One word a step: stage one's `most_steps`, then the decoder's."""
        return self.multipliers + 1

    @property
    def register_bank(self) -> int:
        return self.multipliers + 2

    @cached_property
    def write_fields(self) -> dict[str, int]:
        """The widths of a configuration write's fields, from its lowest bit."""
        step_bits = self.most_steps.bit_length()
        return {
            "word": max(self.data.bits, self.coefficient.bits, self.labels, step_bits),
            "address": (max(self.bank_words, 2 * self.most_steps) - 1).bit_length(),
            "bank": self.register_bank.bit_length(),
        }

    def input_words(self, task: Task) -> int:
        return self.measurements + self.classifier_atoms * (task == Task.DECODE)

    def pass_cycles(self, matrix: Matrix, terms: ArrayLike) -> Indices:
        """Count the cycles of a pass whose row has `terms` entries that aren't skipped."""
        _, _, columns, blocks = self.placements[matrix]
        # A block's sums leave one a cycle, while those of the next block are added up.
        period = np.maximum(terms, self.multipliers)
        last_sums = columns - (blocks - 1) * self.multipliers
        return np.asarray(blocks * period + last_sums + PIPELINE_CYCLES, np.int64)

"""The rhythm network as a head over stage one of TS-CAR, whose codes give a rough waveform."""

import numpy as np

from subnyq.arrays import Floats, Indices
from subnyq.kernels.product import product
from subnyq.methods.rhythm.classifier import LAG, RhythmClassifier
from subnyq.pipeline.stages import (
    MISSING,
    CodeClassifier,
    Decisions,
    Measurements,
    ProjectionSensor,
    SparseCoder,
    State,
    Weights,
)
from subnyq.pipeline.stages.linear import ESTIMATE_BITS


class CodeEstimator(SparseCoder):
    def __init__(
        self, sensor: ProjectionSensor, weights: Weights, penalty: float, steps: int
    ) -> None:
        super().__init__(sensor, weights["dictionary"], penalty, steps)
        self.levels = sensor.levels
        self._readout = weights["readout"]  # (atoms, cells)

    def estimate_counts(self, measurements: Measurements, cells: int, bits: int) -> Indices:
        return self.read_out(measurements, None, bits)[1]

    def read_out(
        self, measurements: Measurements, codes: Floats | None, bits: int
    ) -> tuple[Floats, Indices]:
        """Return the codes, unless they are given, and the cells' means that they stand for."""
        rows, offsets, scales = self.sensor.normalise(measurements)
        if codes is None:
            codes = np.zeros((len(rows), len(self.dictionary)), np.float32)
            codes[measurements.readable] = self.solver.solve(
                rows[measurements.readable], steps=self.steps
            )
        per_unit = 2**bits / self.sensor.signal.resolution * measurements.readable
        means = product(codes, self._readout) * (scales * per_unit)[:, None]
        return codes, np.rint(means + (offsets * per_unit)[:, None]).astype(np.int64)


class SparseRhythmClassifier(RhythmClassifier, CodeClassifier):
    """Each window is coded once. Its code waits in the state until its label is known."""

    def __init__(
        self, coder: CodeEstimator, weights: Weights, cells: int, pooling: int, shortest: int
    ) -> None:
        RhythmClassifier.__init__(self, coder, weights, cells, pooling, shortest)
        self.sensor, self.dictionary = coder.sensor, coder.dictionary
        self.solver, self.steps = coder.solver, coder.steps
        self._coder, self.code_size = coder, len(coder.dictionary)

    def start(self) -> State:
        return super().start() | {
            "means": np.zeros((LAG, self._cells), np.int64),
            "codes": np.zeros((self.future, self.code_size), np.float32),
        }

    def judge(self, measurements: Measurements, codes: Floats) -> Floats:
        means, edges = (
            self._coder.read_out(measurements, codes, ESTIMATE_BITS)[1],
            (LAG, self.future),
        )
        levels = np.pad(measurements.levels, edges, constant_values=MISSING)
        _, decisions = self._read(self.start(), np.pad(means, (edges, (0, 0))), levels)
        return decisions.probabilities[self.future :]

    def _push(self, state: State, measurements: Measurements) -> tuple[Floats, Decisions]:
        new_codes, new_means = self._coder.read_out(measurements[LAG:], None, ESTIMATE_BITS)
        codes = np.concatenate([state["codes"], new_codes])
        means, count = np.concatenate([state["means"], new_means]), len(new_codes)
        state["codes"], state["means"] = codes[count:].copy(), means[count:].copy()
        logits, decisions = self._read(state, means, measurements.levels)
        return logits, decisions._replace(codes=codes[:count])

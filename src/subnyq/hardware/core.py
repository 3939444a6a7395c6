"""The engine's first stage alone: a FISTA core for any dictionary and sensing matrix."""

import math

import numpy as np
from numpy.typing import ArrayLike

from subnyq.arrays import Doubles
from subnyq.errors import SubnyqError
from subnyq.hardware.fixed_point import Words
from subnyq.hardware.program import assemble
from subnyq.hardware.settings import parse_settings
from subnyq.sparse import Fista
from subnyq.sparse.checks import as_count, as_dictionary, as_matrix, as_non_negative, as_positive

OPTIONS = "multipliers", "coefficient_bits", "integer_bits", "data_bits", "taper"


class Core:
    """Finds the α that minimises ½‖y − αDΦᵀ‖² + penalty·‖α‖₁, in `steps` steps from zero.

    Args:
        dictionary: D, of shape (atoms, samples).
        sensing_matrix: Φ, of shape (measurements, samples), or None to code the samples.
        largest_norm: About the largest ‖y‖ to expect. It places the binary point.
        deadband: How far a coefficient must move to cost a product, for a y of that norm and
            atoms scaled to L = 1. At 0 the steps are plain FISTA's.
        options: The multipliers, widths and taper of `HardwareSettings`.

    Attributes:
        input_bits, code_bits: The binary places of the words that go in, and that come out.
    """

    def __init__(
        self,
        dictionary: ArrayLike,
        sensing_matrix: ArrayLike | None,
        penalty: float,
        *,
        steps: int = 25,
        largest_norm: float = 1,
        deadband: float = 0,
        **options: object,
    ) -> None:
        if unknown := set(options) - set(OPTIONS):
            raise SubnyqError(f"a core has no option {min(unknown)}; it has {', '.join(OPTIONS)}")
        deadband = min(as_non_negative(deadband, "deadband"), 1)
        try:
            settings = parse_settings(options | {"classifier_deadband": deadband})
        except SubnyqError as error:
            raise SubnyqError(str(error).removeprefix("--set hardware.")) from error
        sensed = as_dictionary(dictionary).astype(np.float64)
        if sensing_matrix is not None:
            sensed = sensed @ as_matrix(sensing_matrix, "sensing_matrix", columns=sensed.shape[1]).T
        self.solver, self.steps = Fista(sensed, penalty), as_count(steps, "steps")
        self.largest_norm = as_positive(largest_norm, "largest_norm")
        # Powers of two bring both to about 1, and cost the hardware nothing.
        input_shift = round(math.log2(self.largest_norm))
        atom_shift = round(math.log2(self.solver.lipschitz) / 2)
        scaled = Fista(sensed * 2.0**-atom_shift, penalty * 2.0 ** -(input_shift + atom_shift))
        self.program = assemble([(scaled, self.steps)], settings, {})
        self.input_bits = settings.data.fraction_bits - input_shift
        self.code_bits = self.input_bits + atom_shift

    def words(self, measurements: ArrayLike) -> Words:
        """Turn rows of measurements into the words that the core takes."""
        design = self.program.design
        rows = as_matrix(measurements, "measurements", columns=design.measurements)
        scaled = rows * np.float64(2.0 ** (self.input_bits - design.data.fraction_bits))
        if scaled.size and design.data.integer_bits_for(scaled) > design.data.integer_bits:
            raise SubnyqError(
                f"a measurement of {np.abs(rows).max():g} doesn't fit; raise largest_norm"
            )
        return design.data.quantise(scaled)

    def codes(self, words: Words) -> Doubles:
        """Turn the words that the core gives into codes (rows, atoms)."""
        return np.asarray(words, np.float64) * 2.0**-self.code_bits

"""A trained model as the integers that the engine's configuration port takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from subnyq.arrays import Doubles
from subnyq.errors import SubnyqError
from subnyq.hardware.design import Design, Matrix, Register
from subnyq.hardware.fixed_point import Format, Words
from subnyq.hardware.settings import HardwareSettings, parse_settings
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.stages import require
from subnyq.pipeline.stages.sparse import SparseCoder
from subnyq.sparse.proximal import Fista, momenta

FEWEST_MOMENTA = 64
"""The table is cheap, and its spare entries let a chip take a model with more steps."""


class StageRegisters(NamedTuple):
    """One stage's registers, in their order."""

    threshold: int
    deadband: int
    last_step: int


@dataclass(frozen=True)
class Program:
    design: Design
    matrices: dict[Matrix, Words]
    momenta: Words
    classifier: StageRegisters
    decoder: StageRegisters
    flagged: tuple[bool, ...]

    def writes(self) -> Iterator[tuple[int, int, int]]:
        """Yield (bank, address, word) for every word of every memory."""
        design = self.design
        images = [*self._coefficient_banks().tolist(), self.momenta.tolist()]
        flags = sum(flag << label for label, flag in enumerate(self.flagged))
        registers = dict(zip(Register, [*self.classifier, *self.decoder, flags], strict=True))
        for bank, image in enumerate(images):
            yield from ((bank, address, word) for address, word in enumerate(image))
        yield from ((design.register_bank, int(name), word) for name, word in registers.items())

    def _coefficient_banks(self) -> Words:
        """(multipliers, bank words)"""
        lanes = self.design.multipliers
        blocks = []
        for matrix in Matrix:
            words = self.matrices[matrix]
            padded = np.pad(words, ((0, 0), (0, -words.shape[1] % lanes)))
            blocks += np.hsplit(padded, padded.shape[1] // lanes)
        return np.concatenate(blocks).T


def compile_model(model: Pipeline, /, **options: object) -> Program:
    """Quantise a TS-CAR model. `options` are the fields of `HardwareSettings`."""
    first, second = engine_stages(model)
    settings, coarse, fine = parse_settings(options), first.solver, second.solver
    design = Design(
        measurements=first.sensor.width,
        classifier_atoms=len(first.dictionary),
        decoder_atoms=len(second.dictionary),
        labels=len(model.classes),
        most_steps=max(FEWEST_MOMENTA, 1 << (max(first.steps, second.steps) - 1).bit_length()),
        multipliers=settings.multipliers,
        coefficient=settings.coefficient,
        data=settings.data,
    )
    matrices = _matrices(model, coarse, fine, second.transform is not None)
    table = momenta(design.most_steps)
    named = {matrix.name.lower().replace("_", " "): each for matrix, each in matrices.items()}
    _check_fit(named | {"momentum table": table}, design.coefficient)
    return Program(
        design,
        {matrix: design.coefficient.quantise(each) for matrix, each in matrices.items()},
        design.coefficient.quantise(table),
        _stage(coarse, settings.classifier_deadband, first.steps, design.data),
        _stage(fine, settings.decoder_deadband, second.steps, design.data),
        _flagged(model, settings),
    )


def engine_stages(model: Pipeline) -> tuple[SparseCoder, SparseCoder]:
    """Return the classifier and decoder that the engine stands in for, or refuse the model."""
    for stage in ("classifier", "decoder"):
        settings = model.recipe.stages.get(stage)
        if settings is None or not settings.provides(SparseCoder):
            found = f"its {stage} is {settings.kind}" if settings else f"it has no {stage}"
            raise SubnyqError(
                f"{model.recipe.name}: {found}, and the engine needs a {stage} that "
                f"{SparseCoder.capability}; export a model trained with the tscar recipe"
            )
    return require(model.classifier, SparseCoder), require(model.decoder, SparseCoder)


def _matrices(model: Pipeline, coarse: Fista, fine: Fista, warm: bool) -> dict[Matrix, Doubles]:
    """The step 1/L and the gradient's sign go into the matrices, so the engine only adds."""
    linear = model.weights["classifier"]
    scores = np.vstack([linear["coefficients"].T, linear["intercepts"]])
    transform = np.pad(model.weights["decoder"]["transform"], ((0, 1), (0, 0)))
    return {
        Matrix.CLASSIFIER_PROJECTION: coarse.dictionary.T / coarse.lipschitz,
        Matrix.CLASSIFIER_GRAM: -coarse.dictionary @ coarse.dictionary.T / coarse.lipschitz,
        # Scores are only ranked, so their scale is free. Trained weights reach 10.
        Matrix.SCORES: scores / (2 * np.abs(scores).max() or 1),
        Matrix.DECODER_PROJECTION: fine.dictionary.T / fine.lipschitz,
        Matrix.TRANSFORM: transform * warm,
        Matrix.DECODER_GRAM: -fine.dictionary @ fine.dictionary.T / fine.lipschitz,
    }


def _check_fit(tables: dict[str, Doubles], number: Format) -> None:
    name = max(tables, key=lambda name: number.integer_bits_for(tables[name]))
    needed = number.integer_bits_for(tables[name])
    if needed > number.integer_bits:
        raise SubnyqError(
            f"the model's {name} reaches {np.abs(tables[name]).max():.3g}, which doesn't fit "
            f"{number}; add --set hardware.integer_bits={needed} "
            f"--set hardware.coefficient_bits={1 + needed + number.fraction_bits}"
        )


def _stage(solver: Fista, deadband: float, steps: int, data: Format) -> StageRegisters:
    threshold = solver.penalty / solver.lipschitz
    return StageRegisters(int(data.quantise(threshold)), int(data.quantise(deadband)), steps - 1)


def _flagged(model: Pipeline, settings: HardwareSettings) -> tuple[bool, ...]:
    if settings.reconstruct == "flagged":
        return tuple(model.flagged[: len(model.classes)].tolist())
    return (settings.reconstruct == "all",) * len(model.classes)

"""A trained model as the integers that the engine's configuration port takes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from subnyq.arrays import Doubles
from subnyq.errors import SubnyqError
from subnyq.hardware.design import Design, Matrix, Register, Task
from subnyq.hardware.fixed_point import Format, Words
from subnyq.hardware.settings import HardwareSettings, parse_settings
from subnyq.pipeline.model import Pipeline
from subnyq.pipeline.stages import require
from subnyq.pipeline.stages.sparse import SparseCoder
from subnyq.sparse.proximal import Fista, momenta

FEWEST_MOMENTA = 64
"""The table is cheap, and its spare entries let a chip take a model with more steps."""

WIDEST_DEADBAND = 12
"""Times the last step's. Beyond it, the first steps of a long run would be wasted."""


class Schedule(NamedTuple):
    """One stage's threshold, and a deadband for each of its steps."""

    threshold: int
    deadbands: Words

    @property
    def last_step(self) -> int:
        return max(len(self.deadbands) - 1, 0)


@dataclass(frozen=True)
class Program:
    design: Design
    matrices: dict[Matrix, Words]
    momenta: Words
    classifier: Schedule
    decoder: Schedule
    flagged: tuple[bool, ...]
    task: Task

    def doing(self, task: Task) -> Program:
        """Return the program as it is once the host has written this task."""
        if task not in self.design.tasks:
            names = " or ".join(each.name for each in self.design.tasks)
            raise SubnyqError(f"this engine has no task {Task(task).name}; use {names}")
        return replace(self, task=Task(task))

    def writes(self) -> Iterator[tuple[int, int, int]]:
        """Yield (bank, address, word) for every word of every memory."""
        design, stages = self.design, (self.classifier, self.decoder)
        deadbands = [np.pad(own, (0, design.most_steps - len(own))) for _, own in stages]
        flags = sum(flag << label for label, flag in enumerate(self.flagged))
        limits = [word for stage in stages for word in (stage.threshold, stage.last_step)]
        registers = dict(zip(Register, [*limits, flags, int(self.task)], strict=True))
        images = *self._coefficient_banks(), self.momenta, np.concatenate(deadbands)
        for bank, image in enumerate(images):
            yield from ((bank, address, word) for address, word in enumerate(image.tolist()))
        yield from ((design.register_bank, int(name), word) for name, word in registers.items())

    def _coefficient_banks(self) -> Words:
        """(multipliers, bank words)"""
        lanes = self.design.multipliers
        blocks = []
        for matrix in self.design.placements:
            words = self.matrices[matrix]
            padded = np.pad(words, ((0, 0), (0, -words.shape[1] % lanes)))
            blocks += np.hsplit(padded, padded.shape[1] // lanes)
        return np.concatenate(blocks).T


def compile_model(model: Pipeline, /, **options: object) -> Program:
    """Quantise a TS-CAR model. `options` are the fields of `HardwareSettings`."""
    first, second = engine_stages(model)
    settings, linear = parse_settings(options), model.weights["classifier"]
    transform = np.pad(model.weights["decoder"]["transform"], ((0, 1), (0, 0)))
    others = {Matrix.TRANSFORM: transform * (second.transform is not None)}
    if "coefficients" in linear:
        scores = np.vstack([linear["coefficients"].T, linear["intercepts"]])
        # Scores are only ranked, so their scale is free. Trained weights reach 10.
        others[Matrix.SCORES] = scores / (2 * np.abs(scores).max() or 1)
    elif "reconstruct" in options:
        raise SubnyqError(
            f"--set hardware.reconstruct: the engine of {model.recipe.name} gives no labels, "
            "and reconstructs what its host asks for; leave it out"
        )
    flagged = _flagged(model, settings) if Matrix.SCORES in others else ()
    return assemble(
        [(each.solver, each.steps) for each in (first, second)], settings, others, flagged
    )


def assemble(
    stages: Sequence[tuple[Fista, int]],
    settings: HardwareSettings,
    others: dict[Matrix, Doubles],
    flagged: tuple[bool, ...] = (),
) -> Program:
    """Quantise one or two solvers, each with its steps, and the `others` that join them."""
    solvers, steps = zip(*stages, strict=True)
    design = Design(
        measurements=solvers[0].dictionary.shape[1],
        classifier_atoms=len(solvers[0].dictionary),
        decoder_atoms=sum(len(each.dictionary) for each in solvers[1:]),
        labels=len(flagged),
        most_steps=max(FEWEST_MOMENTA, 1 << (max(steps) - 1).bit_length()),
        multipliers=settings.multipliers,
        coefficient=settings.coefficient,
        data=settings.data,
    )
    matrices, schedules = dict(others), [Schedule(0, np.empty(0, np.int64))] * 2
    uses = (
        (Matrix.CLASSIFIER_PROJECTION, Matrix.CLASSIFIER_GRAM, settings.classifier_deadband),
        (Matrix.DECODER_PROJECTION, Matrix.DECODER_GRAM, settings.decoder_deadband),
    )
    for at, (solver, count) in enumerate(stages):
        projection, gram, deadband = uses[at]
        # The step 1/L and the gradient's sign go into the matrices, so the engine only adds.
        matrices[projection] = solver.dictionary.T / solver.lipschitz
        matrices[gram] = -solver.dictionary @ matrices[projection]
        # Later steps mend what an early one gets wrong, so an early one can skip more.
        widening = np.log(settings.taper) * np.arange(count)[::-1]
        deadbands = deadband * np.exp(np.minimum(widening, np.log(WIDEST_DEADBAND)))
        threshold = design.data.quantise(solver.penalty / solver.lipschitz)
        schedules[at] = Schedule(int(threshold), design.data.quantise(deadbands))
    table = momenta(design.most_steps)
    named = {matrix.name.lower().replace("_", " "): each for matrix, each in matrices.items()}
    _check_fit(named | {"momentum table": table}, design.coefficient)
    words = {matrix: design.coefficient.quantise(matrices[matrix]) for matrix in design.placements}
    first, second = schedules
    return Program(
        design, words, design.coefficient.quantise(table), first, second, flagged, design.tasks[0]
    )


def engine_stages(model: Pipeline) -> tuple[SparseCoder, SparseCoder]:
    """Return the classifier and decoder that the engine stands in for, or refuse the model."""
    for stage in ("classifier", "decoder"):
        settings = model.recipe.stages.get(stage)
        if settings is None or not settings.provides(SparseCoder):
            found = f"its {stage} is {settings.kind}" if settings else f"it has no {stage}"
            raise SubnyqError(
                f"{model.recipe.name}: {found}, and the engine needs a {stage} that "
                f"{SparseCoder.capability}; export tscar-af, or a model trained like it"
            )
    return require(model.classifier, SparseCoder), require(model.decoder, SparseCoder)


def _check_fit(tables: dict[str, Doubles], number: Format) -> None:
    name = max(tables, key=lambda name: number.integer_bits_for(tables[name]))
    needed = number.integer_bits_for(tables[name])
    if needed > number.integer_bits:
        raise SubnyqError(
            f"the model's {name} reaches {np.abs(tables[name]).max():.3g}, which doesn't fit "
            f"{number}; add --set hardware.integer_bits={needed} "
            f"--set hardware.coefficient_bits={1 + needed + number.fraction_bits}"
        )


def _flagged(model: Pipeline, settings: HardwareSettings) -> tuple[bool, ...]:
    if settings.reconstruct == "flagged":
        return tuple(model.flagged[: len(model.classes)].tolist())
    return (settings.reconstruct == "all",) * len(model.classes)

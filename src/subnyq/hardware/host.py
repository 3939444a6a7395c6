"""The host's share of the work, before the engine and after it."""

from os import PathLike
from pathlib import Path

import numpy as np

from subnyq.arrays import Doubles, Flags, Floats
from subnyq.errors import SubnyqError, naming
from subnyq.hardware.design import Design
from subnyq.hardware.fixed_point import Words
from subnyq.hardware.program import engine_stages
from subnyq.pipeline import episode_rule
from subnyq.pipeline.stages import MISSING, CodeClassifier, Measurements, require
from subnyq.results.model import Model
from subnyq.results.streams import open_stream


class Host:
    """Takes windows (count, samples) or a `.snq` stream, and keeps each one's offset and scale.

    Attributes:
        inputs: (count, measurements) words of unit norm, for the engine.
        readable: Which windows hold a signal. The others' inputs are zeros.
    """

    def __init__(self, model: Model, design: Design, source: Floats | str | PathLike[str]) -> None:
        sensor = engine_stages(model)[0].sensor
        if isinstance(source, str | PathLike):
            self._sensed = _received(model, Path(source))
        elif np.shape(source)[1:] != (window := model.recipe.signal.window,):
            raise SubnyqError(
                f"windows must have the shape (count, {window}), not {np.shape(source)}"
            )
        else:
            self._sensed = sensor.measure(np.asarray(source, np.float32)[..., None], 0)
        rows, self._offsets, self._scales = sensor.normalise(self._sensed)
        self._model, self._data, self.readable = model, design.data, self._sensed.readable
        self.inputs = design.data.quantise(rows)

    def judge(self, codes: Words) -> Floats:
        """Return the model's probabilities (count, classes), from all the windows' codes."""
        classifier = require(self._model.classifier, CodeClassifier)
        real = self._real(codes, "codes", (len(self.inputs), classifier.code_size))
        return classifier.judge(self._sensed, real.astype(np.float32))

    def flag(self, codes: Words) -> Flags:
        """Say which windows to reconstruct: those of an episode, at the model's operating point."""
        model = self._model
        *_, scores = episode_rule.call_all(self.judge(codes), model.flagged, self._sensed.levels)
        return episode_rule.find_episodes(scores, episode_rule.rule_of(model.recipe))[1]

    def waveforms(self, coefficients: Words, chosen: Flags | slice = slice(None)) -> Floats:
        """Turn the coefficients of the chosen windows into samples, or NaN where unreadable."""
        dictionary = self._model.weights["decoder"]["dictionary"]
        shape = len(self.inputs[chosen]), len(dictionary)
        unit = self._real(coefficients, "coefficients", shape) @ dictionary
        samples = unit * self._scales[chosen, None] + self._offsets[chosen, None]
        return np.where(self.readable[chosen, None], samples, np.nan).astype(np.float32)

    def _real(self, words: Words, name: str, shape: tuple[int, int]) -> Doubles:
        given = np.asarray(words)
        if given.shape != shape or given.dtype.kind != "i":
            raise SubnyqError(
                f"{name} must be the engine's signed integer words, of shape {shape}, "
                f"not {given.dtype} of shape {given.shape}"
            )
        return self._data.to_real(given)


def _received(model: Model, path: Path) -> Measurements:
    """Return a stream's windows on its time axis, with missing ones where it has none."""
    parts: list[tuple[int, Measurements]] = []
    with naming(path):
        model.watch(
            open_stream(path, model),
            lambda first, held: parts.append((first, held[np.arange(len(held))])),
        )
        if not parts:
            raise SubnyqError("holds no window")
    count = parts[-1][0] + len(parts[-1][1])
    values, exponents = np.zeros((count, model.sensor.width), np.int32), np.zeros(count, np.int32)
    levels = np.full(count, MISSING, np.int32)
    for first, held in parts:
        own = slice(first, first + len(held))
        values[own], exponents[own], levels[own] = held.values, held.exponents, held.levels
    return Measurements(values, exponents, levels)

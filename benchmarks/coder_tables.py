"""Fits the tables of the predicted-sums coder on training sides, and prints them as JSON.

The shipped tables are part of stream format 2: other ones make other streams.
"""

import json

import numpy as np

from subnyq.evaluation import load_cases
from subnyq.link.range_coder import TABLE_BITS
from subnyq.methods.predicted_sums.coder import BAND_SIGNS
from subnyq.pipeline.recipe import read_recipe

RECIPE = read_recipe("ecg-af")
SENSOR = RECIPE.sensor.build(RECIPE.signal, {})
SAMPLE = {"mitdb": (1, 896), "aftdb": (1, 56), "cinc2017": (20, 24)}  # every nth record; seconds
FRAME_WINDOWS = {0: 8, 1: 8, 2: 8, 4: 3}  # by level


def count():
    magnitudes = signs = 0
    for data, (every, seconds) in SAMPLE.items():
        for case in load_cases(data, "train")[::every]:
            samples = case.samples(RECIPE)[: seconds * 256]
            measured = SENSOR.measure(samples[: len(samples) // 256 * 256].reshape(-1, 256, 1), 0)
            for level, length in FRAME_WINDOWS.items():
                for first in range(0, len(measured), length):
                    frame = measured[first : first + length]
                    found = SENSOR.coder.tally(frame.values, frame.exponents, level)
                    magnitudes, signs = magnitudes + found[0], signs + found[1]
    return magnitudes, signs


def main():
    magnitudes, signs = count()
    # A table that is rarely used leans on the mean of all.
    smoothed = magnitudes + 8 * magnitudes.sum(axis=0) / magnitudes.sum()
    shares = smoothed / smoothed.sum(axis=1, keepdims=True)
    frequencies = np.maximum(2, np.rint(shares * 2**TABLE_BITS)).astype(int)
    frequencies[np.arange(len(shares)), shares.argmax(axis=1)] += 2**TABLE_BITS - frequencies.sum(1)
    # A lead may be upside down, so each context also learns from its mirror image.
    signs = signs.reshape(-1, BAND_SIGNS // 2, 2, 2)
    signs = 3 * signs + signs[:, ::-1, :, ::-1] + 16
    chances = np.rint(256 * signs[..., 0] / signs.sum(axis=3)).clip(8, 248).astype(int)
    tables = {"magnitudes": frequencies.tolist(), "signs": chances.reshape(-1, 18).tolist()}
    print(json.dumps(tables, separators=(",", ":")).replace("],", "],\n"))


if __name__ == "__main__":
    main()

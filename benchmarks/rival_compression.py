"""ecg-af's stream beside FLAC and a wavelet codec, at equal median PRD.

Each codec's settings are chosen on the training subjects. On the test subjects only its step
moves, until it has the PRD in question.
"""

import argparse

import numpy as np
from scipy.optimize import brentq

import subnyq
from benchmarks.af_accuracy import RATE_HZ, lead
from benchmarks.rival_codecs import FLACS, FRAME_OVERHEAD, WAVELETS, Flac
from benchmarks.rival_timing import timed
from benchmarks.timing import print_row
from subnyq.evaluation import load_cases, prd

MODEL = subnyq.load("ecg-af")
EXCERPT_S = {"train": 60, "test": 300}
LEVELS = 128, 96, 64, 32, 16
PRDS = 2.17, 5.47, 12.9
STEPS = 0.005, 20  # the range searched, as shares of a signal's typical spread
ADC_STEP_MV = 0.005  # MIT-BIH's


def excerpts(data, side):
    cases = load_cases(data, side)
    return [lead(MODEL, case)[: EXCERPT_S[side] * RATE_HZ] for case in cases]


def median_prd(signals, restored):
    errors = prd(*(np.reshape(each, (-1, RATE_HZ)) for each in (signals, restored)))
    return np.median(np.nan_to_num(errors, nan=np.inf))  # a window that wasn't rebuilt is the worst


def framed(size):
    """Add the framing of the fullest frames."""
    return size + FRAME_OVERHEAD * -(-size // (MODEL.recipe.link.frame_bytes - FRAME_OVERHEAD))


def matching_steps(codec, signals, target):
    """Return each signal's step, in proportion to its spread, or None if none is fine enough."""
    spreads = np.median(np.reshape(signals, (len(signals), -1, RATE_HZ)).std(axis=2), axis=1)

    def excess(log_share):
        pairs = zip(signals, np.exp(log_share) * spreads, strict=True)
        restored = [codec.restore(codec.quantise(signal, step), step) for signal, step in pairs]
        return median_prd(signals, restored) - target

    finest, coarsest = np.log(STEPS)
    if excess(finest) > 0:
        return None
    return np.exp(brentq(excess, finest, coarsest, xtol=1e-3)) * spreads


def round_trip(codec, signals, steps):
    """Return the bytes sent, and the signals decoded from them."""
    pairs = zip(signals, steps, strict=True)
    packed = [codec.pack(codec.quantise(signal, step)) for signal, step in pairs]
    restored = list(map(codec.restore, map(codec.unpack, packed), steps, strict=True))
    return sum(framed(len(each)) for each in packed), restored


def best(codecs, signals, target):
    def size(codec):
        steps = matching_steps(codec, signals, target)
        return np.inf if steps is None else round_trip(codec, signals, steps)[0]

    return min(codecs, key=size)


def ours(signals, level):
    recordings = (subnyq.Recording.from_array(x, rate_hz=RATE_HZ, unit="mV") for x in signals)
    results = [MODEL.run(each, level=level, reconstruct="all") for each in recordings]
    return sum(each.summary["bytes"] for each in results), [each.waveform() for each in results]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", default="mitdb", help="a named data set or a manifest")
    data = parser.parse_args().data
    train, test = excerpts(data, "train"), excerpts(data, "test")
    duration_s = len(test) * EXCERPT_S["test"]

    def measure(name, call, *arguments):
        (size, restored), seconds = timed(call, *arguments)
        error, rate = median_prd(test, restored), size / duration_s
        print_row(name, f"{error:.2f}", f"{rate:.1f}", f"{3.6e6 * seconds / duration_s:.0f}")
        return error, rate

    print_row("Codec", "Median PRD", "Bytes a second", "CPU ms an hour, both ways", header=True)
    measure("FLAC at the converter's step", round_trip, Flac(1), test, [ADC_STEP_MV] * len(test))
    ours(test[:1], LEVELS[0])  # loads the networks and the compiled loops
    curve = np.log([measure(f"ecg-af, level {level}", ours, test, level) for level in LEVELS]).T
    for target in PRDS:
        # Between levels, on logarithmic axes. Past the last, there is no figure.
        rate = np.exp(np.interp(np.log(target), *curve, left=np.nan, right=np.nan))
        print_row("ecg-af, between levels", target, f"{rate:.1f}", "")
        for codecs in (FLACS, WAVELETS):
            codec = best(codecs, train, target)
            if (steps := matching_steps(codec, test, target)) is None:
                print_row(codec, "out of reach", "", "")
            else:
                measure(codec, round_trip, codec, test, steps)


if __name__ == "__main__":
    main()

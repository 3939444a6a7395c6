"""The paper's figures 1, 5, 7 and 9, with every study on each."""

import numpy as np
from matplotlib import colormaps

from papers.adaptive_rate import published

SAMPLES = "Samples read, %"


def least(output, studies):
    with output.figure("least-rate", len(studies)) as panels:
        for axes, study in zip(panels, studies, strict=True):
            names = [f"{point.samples:.0f}%" for point in study.fixed.values()]
            colours = [*colormaps["viridis"](np.linspace(0, 1, len(names))), "lightgrey"]
            shares = study.least_levels().T
            starts = shares.cumsum(axis=0) - shares
            for name, colour, share, start in zip(
                [*names, "never"], colours, shares, starts, strict=True
            ):
                axes.barh(study.classes, share, left=start, color=colour, label=name)
            axes.set(title=study.name, xlabel="Windows, %")
            axes.legend(title="First right at", fontsize=7, title_fontsize=7, loc=(1, 0.1))


def entropy(output, studies):
    with output.figure("entropy", 1) as axes:
        for index, study in enumerate(studies):
            samples = [point.samples for point in study.fixed.values()]
            for right, style, word in ((False, "x--", "wrong"), (True, "o-", "right")):
                means = study.entropies(right=right)
                axes.plot(samples, means, f"C{index}{style}", label=f"{study.name}, {word}")
        axes.set(xlabel=SAMPLES, ylabel="Mean normalised entropy", ylim=(0, 1))
        axes.legend(fontsize=8)


def trade_off(output, studies):
    with output.figure("trade-off", 2) as (accuracy, energy):
        for index, study in enumerate(studies):
            for kind, style in (("fixed", ".-"), ("adaptive", "^")):
                samples, right, _, power = np.transpose(sorted(getattr(study, kind).values()))
                accuracy.plot(samples, right, f"C{index}{style}", label=f"{study.name}, {kind}")
                energy.plot(samples, power, f"C{index}{style}")
        for kind, points, style in (
            ("fixed", published.FIXED, "k.:"),
            ("adaptive", published.ADAPTIVE, "k^"),
        ):
            accuracy.plot(list(points), list(points.values()), style, label=f"paper, {kind}")
        accuracy.set(xlabel=SAMPLES, ylabel="Accuracy, %")
        energy.set(xlabel=SAMPLES, ylabel="Modelled node power, µW", ylim=(0, None))
        energy.legend(*accuracy.get_legend_handles_labels(), fontsize=8, loc="lower right")

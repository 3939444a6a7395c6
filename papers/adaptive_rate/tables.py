"""A study's tables."""

import numpy as np

from papers.adaptive_rate import published


def least(study):
    columns = [*study.fixed, "Never"]
    rows = zip(study.classes, study.least_levels(), strict=True)
    return {name: dict(zip(columns, shares, strict=True)) for name, shares in rows}


def entropy(study):
    return {
        name: dict(zip(study.fixed, study.entropies(right=right), strict=True))
        for name, right in (("Right", True), ("Wrong", False))
    }


def trade_off(study):
    titles = "Samples, %", "Accuracy, %", "Sensor, µW", "Node, µW"
    fixed = {f"Fixed at {name}": point for name, point in study.fixed.items()}
    table = {name: dict(zip(titles, point, strict=True)) for name, point in fixed.items()}
    curve = np.transpose(sorted((each.samples, each.accuracy) for each in fixed.values()))
    for name, point in study.adaptive.items():
        table[name] = dict(zip(titles, point, strict=True))
        table[name]["Points above fixed"] = point.accuracy - np.interp(point.samples, *curve)
    return table


def claims(study):
    pairs = {}
    for rate, accuracy in published.FIXED.items():
        pairs[f"Accuracy fixed at {rate}%"] = accuracy, study.fixed[str(rate)].accuracy
    for rate, accuracy in published.ADAPTIVE.items():
        name = min(study.adaptive, key=lambda name: abs(study.adaptive[name].samples - rate))
        point = study.adaptive[name]
        title = f"Accuracy, adaptive at {rate}% (nearest: {name}, {point.samples:.0f}%)"
        pairs[title] = accuracy, point.accuracy
    for name, share in published.RIGHT_AT_LOWEST_RATE.items():
        pairs[f"Right at the lowest rate: {name}"] = share, least(study)[name]["10"]
    ratios = study.entropies(right=True) / study.entropies(right=False)
    pairs["Entropy lower when right"] = published.ENTROPY_GAP, 100 * (1 - ratios.mean())
    for name, saved in published.ENERGY_SAVED.items():
        ratio = study.adaptive[name].total_uw / study.fixed["100"].total_uw
        pairs[f"Energy saved, {name} (here modelled)"] = saved, 100 * (1 - ratio)
    return {claim: {"Paper, %": paper, "Here, %": here} for claim, (paper, here) in pairs.items()}

"""Both activity recipes on the test subjects: mean and spread over seeds."""

import argparse
from dataclasses import replace
from itertools import product

import numpy as np

import subnyq
from benchmarks.timing import print_row
from subnyq.evaluation import load_cases, score
from subnyq.io import Span

EVEN = {"sensor.bursts": [[21, 6, 6], [10, 12, 0], [10, 12, 12], [5, 25, 0]]}
TITLES = "Accuracy, %", "Samples, %", "Sensor energy saved, %", "Thousand multiply-adds", "Delay, s"


def figures(scores):
    cost = scores["cost"]
    return (
        100 * scores["windows"]["accuracy"],
        100 * cost["share_of_samples"],
        100 * cost["modelled_energy"]["sensor_saved"],
        cost["multiply_adds_per_window"] / 1000,
        scores.get("changes", {}).get("median_delay_s", np.nan),
    )


def print_table(title, by_seed):
    print()
    print_row(title, *TITLES, header=True)
    for name in by_seed[0]:
        rows = np.array([own[name] for own in by_seed])
        means = [f"{mean:.1f}" if mean == mean else "-" for mean in rows.mean(axis=0)]
        print_row(name, f"{rows[:, 0].mean():.2f} ± {rows[:, 0].std():.2f}", *means[1:])


def within(model, share):
    """Name the most expensive level within a share, so that the test side has no say."""
    return model.sensor.levels[np.flatnonzero(model.costs.shares <= share)[-1]].name


def best_mix(points, cost):
    """Return the best accuracy of any mix of two fixed levels within this cost."""
    mixes = [
        np.interp(cost, (low[0], high[0]), (low[1], high[1]))
        for low, high in product(points, points)
        if low[0] <= cost <= high[0]
    ]
    return max(mixes + [accuracy for own, accuracy in points if own <= cost], default=np.nan)


def with_papers_controller(model, seed):
    """Each stage draws from a random stream of its own, so one seed gives the same network."""
    papers = subnyq.train(
        "imu-activity", "hapt", seed=seed, settings={"controller.kind": "entropy"}
    )
    networks = (each.weights["classifier"]["network.onnx"] for each in (model, papers))
    assert np.array_equal(*networks), "the two controllers don't share one network"
    return papers


def shuffled(case, random):
    """Put a recording's activities in random order, without the movements between them."""
    samples = case.open().samples(range(6), 50)
    order = [case.spans[index] for index in random.permutation(len(case.spans))]
    parts = [samples[round(span.start_s * 50) : round(span.end_s * 50)] for span in order]
    edges = np.cumsum([0, *map(len, parts)]) / 50
    spans = tuple(map(Span, edges[:-1], edges[1:], [span.label for span in order], strict=True))
    return replace(case, source=like(case.open(), np.concatenate(parts)), spans=spans)


def like(recording, samples):
    names, units = zip(*[(each.name, each.unit) for each in recording.channels], strict=True)
    return subnyq.Recording.from_array(samples, rate_hz=50, unit=units, channels=names)


def hapt(seeds):
    cases, by_seed = load_cases("hapt", "test"), []
    for seed in seeds:
        model = subnyq.train("imu-activity", "hapt", seed=seed)
        scores = subnyq.evaluate(model, "hapt")
        levels = scores["levels"]
        rows = {
            "Best fixed level": max(map(figures, levels.values())),
            "Fixed level within 10%": figures(levels[within(model, 0.1)]),
            "Fixed level within 5%": figures(levels[within(model, 0.05)]),
        }
        for name, own in scores["operating_points"].items():
            rows[name] = figures(own)
            column, sign = (1, 1) if "share" in name else (2, -1)
            points = [(sign * each[column], each[0]) for each in map(figures, levels.values())]
            gain = rows[name][0] - best_mix(points, sign * rows[name][column])
            rows[f"{name}: points above the fixed levels"] = (gain, *[np.nan] * 4)
        lost = rows["Best fixed level"][0] - rows["budget_uw=80"][0]
        rows["budget_uw=80: points below the best fixed level"] = (lost, *[np.nan] * 4)
        papers = with_papers_controller(model, seed)
        for name, settings in papers.recipe.controller.operating_points().items():
            rows[f"The paper's controller, {name}"] = figures(
                score(papers.changed(settings), cases)
            )
        mixed = [shuffled(case, np.random.default_rng(seed)) for case in cases]
        frugal = model.changed({"budget_share": 0.05})
        rows["budget_share=0.05, activities shuffled"] = figures(score(frugal, mixed))
        plain = subnyq.train(
            "imu-activity", "hapt", seed=seed, settings={"classifier.unknown": False}
        )
        frugal = plain.changed({"budget_share": 0.05})
        rows["Without unknown, budget_share=0.05"] = figures(score(frugal, cases))
        rows["Without unknown, shuffled"] = figures(score(frugal, mixed))
        even = subnyq.train("imu-activity", "hapt", seed=seed, settings=EVEN)
        for level in even.sensor.levels:
            rows[f"Even decimation, {level.name}"] = figures(score(even, cases, level=level.name))
        by_seed.append(rows)
    print_table("imu-activity on HAPT", by_seed)


def turned(case, signs):
    """Any pattern of signs is a half turn, with or without a reversal of gravity."""
    factors = np.r_[signs, np.multiply(signs, np.prod(signs))]
    samples = case.open().samples(range(6), 50) * factors
    return replace(case, source=like(case.open(), samples))


def motionsense(_):
    """The shipped model alone."""
    cases, model = load_cases("motionsense", "test"), subnyq.load("imu-activity")
    orientations = ([turned(case, signs) for case in cases] for signs in product((1, -1), repeat=3))
    each = [figures(score(model, own)) for own in orientations]
    rows = {"As recorded": each[0], "The worst of 8 orientations": min(each)}
    print_table("imu-activity on MotionSense", [rows])


def uci_har(seeds):
    by_seed = []
    for seed in seeds:
        settings = {"training.score_apart": False}
        model = subnyq.train("adaptive-cnn", "uci_har", seed=seed, settings=settings)
        scores = subnyq.evaluate(model, "uci_har")
        rows = {f"Fixed at {name}%": scores["levels"][name] for name in ("100", "50", "10")}
        by_seed.append(
            {name: figures(own) for name, own in (rows | scores["operating_points"]).items()}
        )
    print_table("adaptive-cnn on UCI HAR", by_seed)


TABLES = {table.__name__: table for table in (hapt, motionsense, uci_har)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in options.tables:
        TABLES[name](range(options.seeds))

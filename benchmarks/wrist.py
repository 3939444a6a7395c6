"""imu-wrist on WISDM's test subjects, and what both motion models call unknown."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

import subnyq
from benchmarks.activity import best_mix
from benchmarks.timing import print_row
from subnyq.evaluation import load_cases, score
from subnyq.io import open_data

GOALS = [{"budget_uw": each} for each in (30, 35, 45, 80)] + [{"give_up": 1}]
CHANNELS = [f"{sensor}_{axis}" for sensor in ("acc", "gyro") for axis in "xyz"]
UNITS = ["g"] * 3 + ["rad/s"] * 3
# From ST's LSM6DSO datasheet, in low-power mode: noise at ±2 to ±16 g. Then the gyroscope's.
NOISES_G, NOISE_RAD_S, OFFSET_RAD_S = (0.0018, 0.002, 0.0024, 0.003), 0.0013, 0.05


def trained(folder, name, data, seed, settings=None):
    """Keep each model, so that a run can go on after a stop, and two can share the work."""
    path = folder / f"{name}-{seed}.model"
    if not path.exists():
        subnyq.train("imu-wrist", data, seed=seed, settings=settings).save(path)
    return subnyq.load(path)


def figures(scores):
    energy, windows = scores["cost"]["modelled_energy"], scores["windows"]
    unknown = sum(row.get("unknown", 0) for row in windows["confusion"].values()) / windows["count"]
    return 100 * windows["accuracy"], 100 * unknown, energy["sensor_uw"], energy["total_uw"]


def mirrored(case):
    """As on the other wrist."""
    samples = case.open().samples(range(6), 20) * [-1, 1, 1, 1, -1, -1]
    source = subnyq.Recording.from_array(samples, rate_hz=20, unit=UNITS, channels=CHANNELS)
    return replace(case, source=source)


def accuracy(folder, seeds):
    cases, by_seed = load_cases("wisdm", "test"), []
    for seed in seeds:
        model = trained(folder, "all", "wisdm", seed)
        levels = [figures(score(model, cases, level=each.name)) for each in model.sensor.levels]
        rows = {"Best fixed level": (*max(levels), np.nan)}
        for goal in GOALS:
            own = figures(score(model.changed(goal), cases))
            fixed = best_mix([(each[3], each[0]) for each in levels], own[3])
            rows[str(goal)] = *own, own[0] - fixed
        rows["Mirrored"] = *figures(score(model, list(map(mirrored, cases)))), np.nan
        plain = trained(folder, "plain", "wisdm", seed, {"classifier.unknown": False})
        rows["Trained without unknown"] = *figures(score(plain, cases)), np.nan
        by_seed.append(rows)
    titles = "Accuracy, %", "Unknown, %", "Sensor, µW", "Total, µW", "Above the fixed levels"
    print_row("imu-wrist", *titles, header=True)
    for name in by_seed[0]:
        columns = np.array([own[name] for own in by_seed]).T
        print_row(name, *(f"{own.mean():.1f} ± {own.std():.1f}" for own in columns))


def left_out(folder, seeds):
    """One model an activity. The seeds take turns."""
    data, rules = open_data("wisdm"), subnyq.read_recipe("imu-wrist").labels
    cases, shares = load_cases(data, "test"), []
    print_row("Left out of training", "Its time called unknown, %", header=True)
    for turn, label in enumerate(sorted({rules.name_of(case.label) for case in cases})):
        others = tuple(each for each in data.entries if rules.name_of(each.label) != label)
        seed = seeds[turn % len(seeds)]
        model = trained(folder, f"no-{label}", replace(data, entries=others), seed)
        own = [case for case in cases if rules.name_of(case.label) == label]
        shares.append(share_unknown(score(model, own)["unscored"][label]))
        print_row(label, f"{shares[-1]:.0f}")
    print_row("Mean", f"{np.mean(shares):.1f}")


def share_unknown(calls):
    return 100 * calls.get("unknown", 0) / sum(calls.values())


def table(random, duration_s=180):
    down = random.normal(size=3)
    rest = np.r_[down / np.linalg.norm(down), random.normal(0, OFFSET_RAD_S, 3)]
    noise = np.repeat([random.choice(NOISES_G), NOISE_RAD_S], 3)
    samples = random.normal(rest, noise, (duration_s * 52, 6))
    return subnyq.Recording.from_array(samples, rate_hz=52, unit=UNITS, channels=CHANNELS)


def shipped(folder, seeds):
    print_row("Time called unknown, %", "imu-activity", "imu-wrist", header=True)
    models, random = (
        [subnyq.load(name) for name in ("imu-activity", "imu-wrist")],
        np.random.default_rng(0),
    )
    tables = [table(random) for _ in range(100)]
    times = [[model.run(each).summary["seconds_by_label"] for each in tables] for model in models]
    print_row("On a table", *(f"{np.mean(list(map(share_unknown, own))):.1f}" for own in times))
    lying = score(models[0], load_cases("hapt", "test"))["unscored"]["lying"]
    print_row("HAPT's lying", f"{share_unknown(lying):.1f}", "")


TABLES = {each.__name__: each for each in (accuracy, shipped, left_out)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Keeps the trained models.")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.tables:
        TABLES[name](options.folder, range(options.seeds))

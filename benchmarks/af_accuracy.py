"""The AF monitor's scores on the test sides: records, seconds, bytes, noise, beats and events."""

import argparse
from collections import Counter
from dataclasses import replace

import numpy as np
import sleepecg
from scipy.stats import trim_mean

import subnyq
from benchmarks.timing import print_row
from subnyq.evaluation import load_cases, match_beats, score

RATE_HZ = 256
NOISE_DB = 6
CALM = "100 103 105 111 113 117 121 123 212 213 214 231 232 233"


def share(value):
    return f"{100 * value:.1f}%"


def records(model):
    print_row("CinC 2017", "AF F1", "Se", "Sp", "Clean records unreadable", header=True)
    for level in (16, 32, 64, 96, 128, None):
        scores = subnyq.evaluate(model, "cinc2017", level=level, reconstruct="none")["records"]
        clean = [scores["confusion"][label] for label in ("AF", "non-AF")]
        lost = sum(row["unreadable"] for row in clean) / sum(sum(row.values()) for row in clean)
        rates = scores["sensitivity"], scores["specificity"], lost
        print_row(level or "Closed loop", f"{scores['f1']:.3f}", *map(share, rates))


def seconds(model):
    titles = "Se", "Sp", "F1", "Unreadable", "Over 30 s found", "Median PRD", "Bytes a second"
    print_row("MIT-BIH", *titles, header=True)
    for level in (16, 32, 64, 96, 128, None):
        # At a fixed level PRD is over all AF windows; in closed loop, over the flagged ones.
        reconstruct = "all" if level else "flagged"
        scores = subnyq.evaluate(model, "mitdb", level=level, reconstruct=reconstruct)
        windows, episodes = scores["windows"], scores["episodes"]
        print_row(
            level or "Closed loop",
            *(share(windows[key]) for key in ("sensitivity", "specificity", "f1", "unreadable")),
            f"{episodes['over_30_s_found']} of {episodes['over_30_s']}",
            f"{scores['prd']['median']:.2f}",
            f"{scores['cost']['bytes_per_s']:.1f}",
        )
    print(f"\nClosed loop, EC57: {episodes}\nBurden error: {share(scores['burden_error'])}")


def at_rest(model):
    """The loop's bytes on the records in which the first release called no AF."""
    cases = [case for case in load_cases("mitdb", "test") if case.open().name[:3] in CALM.split()]
    rate = score(model, cases)["cost"]["bytes_per_s"]
    print(f"{len(cases)} records at rest: {rate:.1f} bytes a second")


def lead(model, case):
    return case.samples(model.recipe)[:, 0]


def with_noise(model, case, noise):
    """Add noise as WFDB's nst scales it, from trimmed means of QRS heights and of seconds' RMS."""
    samples = lead(model, case)
    centres = np.round(case.open().beats()[1:301] * RATE_HZ).astype(int)
    reach = np.arange(-round(0.05 * RATE_HZ), round(0.05 * RATE_HZ) + 1)
    signal_power = trim_mean(np.ptp(samples[centres[:, None] + reach], axis=1), 0.05) ** 2 / 8
    noise_power = trim_mean(noise[: 300 * RATE_HZ].reshape(300, -1).std(axis=1), 0.05) ** 2
    gain = np.sqrt(signal_power / noise_power / 10 ** (NOISE_DB / 10))
    noisy = samples + gain * np.resize(noise - noise.mean(), len(samples))
    return replace(case, source=subnyq.Recording.from_array(noisy, rate_hz=RATE_HZ, unit="mV"))


def noise_stress(model, side="test"):
    print_row("Noise at 6 dB", "non-AF called AF", "AF called non-AF", "Unreadable", header=True)
    cases = load_cases("mitdb", side)
    for source in load_cases("nstdb", side):
        (span,) = source.spans
        noise = source.open().samples([0], RATE_HZ)[:, 0]
        noise = noise[round(span.start_s * RATE_HZ) : round(span.end_s * RATE_HZ)]
        noisy = [with_noise(model, case, noise) for case in cases]
        scores = score(model, noisy, reconstruct="none")["windows"]
        missed = scores["confusion"]["AF"]["non-AF"] / sum(scores["confusion"]["AF"].values())
        print_row(
            source.subject, *map(share, (1 - scores["specificity"], missed, scores["unreadable"]))
        )


def look_alikes(model):
    print_row("Closed loop", "AF F1", "Other rhythms called AF", "Unreadable", header=True)
    for name, unit in (("svdb", "windows"), ("chapman", "records")):
        scores = subnyq.evaluate(model, name, reconstruct="none")[unit]
        f1 = f"{scores['f1']:.3f}" if scores["f1"] else "-"
        print_row(name, f1, share(1 - scores["specificity"]), share(scores["unreadable"]))


def beats(model):
    print_row("Beats", "Lost", "Added", header=True)

    def show(name, counts):
        errors = counts["true"] - counts["matched"], counts["called"] - counts["matched"]
        print_row(name, *(f"{100 * count / counts['true']:.2f}%" for count in errors))

    for name, level in (("mitdb", None), ("mitdb", 16), ("svdb", None)):
        scores = subnyq.evaluate(model, name, level=level, reconstruct="none")
        show(f"{name}, {level or 'closed loop'}", scores["beats"])
    for name in ("mitdb", "svdb"):
        counts = Counter()
        for case in load_cases(name, "test"):
            samples, true = np.nan_to_num(lead(model, case)).astype(float), case.open().beats()
            found = sleepecg.detect_heartbeats(samples, RATE_HZ) / RATE_HZ
            counts.update(true=len(true), called=len(found), matched=match_beats(true, found))
        show(f"{name}, sleepecg on the full signal", counts)


def events(model):
    titles = "True", "Found", "With its strip", "False", "Time found", "Unreadable"
    print_row("Events", *titles, header=True)
    for name in ("mitdb", "svdb", "vfdb"):
        scores = subnyq.evaluate(model, name)
        for kind, own in scores["findings"].items():
            counts = (own[key] for key in ("true", "found", "with_strip", "false"))
            time = share(own["duration_sensitivity"]) if own["true"] else "-"
            print_row(f"{name}, {kind}", *counts, time, share(scores["windows"]["unreadable"]))
    print()
    print_row("CinC 2015", "True alarms raised", "False ones not", header=True)
    alarms = subnyq.evaluate(model, "cinc2015", reconstruct="none")["alarms"]
    for kind, own in (alarms | {"all": sum(map(Counter, alarms.values()), Counter())}).items():
        spared = own["false"] - own["false_raised"]
        print_row(kind, f"{own['true_raised']} of {own['true']}", f"{spared} of {own['false']}")


def tscar_af(_):
    """The other shipped model, which has one level."""
    model = subnyq.load("tscar-af")
    print_row("tscar-af", "Se", "Sp", "AF F1", "Unreadable", header=True)
    units = {"mitdb": "windows", "cinc2017": "records", "chapman": "records", "svdb": "windows"}
    for name, unit in units.items():
        own = subnyq.evaluate(model, name, reconstruct="none")[unit]
        keys = "sensitivity", "specificity", "f1", "unreadable"
        print_row(name, *("-" if own[key] is None else share(own[key]) for key in keys))
    for reconstruct in ("all", "flagged"):
        scores = subnyq.evaluate(model, "mitdb", reconstruct=reconstruct)
        print(f"MIT-BIH, PRD of {reconstruct} AF: {scores['prd']}")
    print(f"{scores['cost']['bytes_per_s']:.1f} bytes a second\n{scores['episodes']}")


TABLES = {
    table.__name__: table
    for table in (records, seconds, at_rest, look_alikes, noise_stress, beats, events, tscar_af)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="ecg-af")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    options = parser.parse_args()
    for name in options.tables:
        print()
        TABLES[name](subnyq.load(options.model))

"""ecg-af on a bad radio, against a clean one, on MIT-BIH's test records."""

import argparse

import numpy as np

import subnyq
from benchmarks.af_accuracy import RATE_HZ, lead
from benchmarks.timing import print_row
from subnyq.evaluation import load_cases

OUTAGE_S = 40


def over_a_radio(model, samples, random, loss=0, outage_s=0, size=244):
    """Lose packets each way. Return each second's label, whether it is missing, and the bytes."""
    node, gateway = (
        model.changed({"link.frame_bytes": size}).node(),
        model.gateway(reconstruct="none"),
    )
    seconds = np.split(samples, range(RATE_HZ, len(samples), RATE_HZ))
    down_at_s, tables, sent = random.integers(len(seconds) - 2 * OUTAGE_S), [], 0

    def carry(data, time_s):
        nonlocal sent
        sent += len(data)
        packets = [data[at : at + size] for at in range(0, len(data), size)]
        is_down = 0 <= time_s - down_at_s < outage_s
        return b"".join(each for each in packets if not is_down and random.random() >= loss)

    for time_s in range(len(seconds) + model.recipe.link.keep):
        for packet in node.push(seconds[time_s]) if time_s < len(seconds) else node.finish():
            update = gateway.receive(carry(packet, time_s))
            node.receive(carry(update.reply, time_s))
            tables.append(update.windows)
        node.receive(carry(gateway.tick(time_s).reply, time_s))
    windows = type(tables[0]).join([*tables, gateway.finish().windows])
    rows = np.searchsorted(windows.end_s, np.arange(len(samples) // RATE_HZ), side="right")
    is_missing = np.append(windows.level == "", True)[rows]
    return np.append(windows.label, "unreadable")[rows], is_missing, sent


RADIOS = {
    "Clean": {},
    "10% of frames lost each way, and a 40 s outage": {"loss": 0.1, "outage_s": OUTAGE_S},
    "Clean, in 20-byte packets": {"size": 20},
    "1% of 20-byte packets lost each way": {"loss": 0.01, "size": 20},
    "5% of them": {"loss": 0.05, "size": 20},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", default="test", choices=["train", "test"])
    model, random = subnyq.load("ecg-af"), np.random.default_rng(0)
    leads = [lead(model, case) for case in load_cases("mitdb", parser.parse_args().side)]
    titles = "Labels that differ", "Unreadable", "Never came", "Bytes a second"
    print_row("Radio", *titles, header=True)
    clean = None
    for name, radio in RADIOS.items():
        labels, missing, sent = zip(
            *(over_a_radio(model, each, random, **radio) for each in leads), strict=True
        )
        labels, missing = np.concatenate(labels), np.concatenate(missing)
        clean = labels if clean is None else clean
        shares = np.mean(labels != clean), np.mean(labels == "unreadable"), np.mean(missing)
        print_row(name, *(f"{share:.2%}" for share in shares), f"{sum(sent) / len(labels):.1f}")


if __name__ == "__main__":
    main()

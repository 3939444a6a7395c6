"""Learning from a review: a same-patient figure, and what it costs on other patients.

For each of the `svdb` patients with most false AF, the first third is corrected from its labels.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import subnyq
from benchmarks.processes import measure_command
from benchmarks.timing import print_row
from subnyq.evaluation import load_cases, score

PATIENTS = 5


def false_af_s(model, case, since_s=0):
    windows = model.run(case.open(), reconstruct="none").windows
    return int(((windows.label == "AF") & (windows.start_s >= since_s)).sum())


def sensitivity(model, cases):
    return 100 * score(model, cases, reconstruct="none")["windows"]["sensitivity"]


def main(side):
    shipped, patients = subnyq.load("ecg-af"), load_cases("svdb", side)
    with_af = [
        case for case in load_cases("mitdb", side) if any(s.label == "AF" for s in case.spans)
    ]
    patients = [case for case in patients if {span.label for span in case.spans} == {"non-AF"}]
    patients.sort(key=lambda case: -false_af_s(shipped, case))
    before, rows = sensitivity(shipped, with_af), []
    titles = "False AF, first third", "The rest", "After", "MIT-BIH Se", "Training"
    print_row("Patient", *titles, header=True)
    for case in patients[:PATIENTS]:
        third_s = case.open().duration_s // 3
        with tempfile.TemporaryDirectory() as scratch:
            folder, path = Path(scratch) / "study", Path(scratch) / "new.model"
            shipped.run(case.open(), folder=folder)
            (folder / "corrections.csv").write_text(f"start_s,end_s,label\n0,{third_s},non-AF\n")
            took_s, _ = measure_command("train", "ecg-af", folder, "--from", "ecg-af", "-o", path)
            model = subnyq.load(path)
        rest_s, after_s = (false_af_s(each, case, third_s) for each in (shipped, model))
        rows.append(
            (false_af_s(shipped, case) - rest_s, rest_s, after_s, sensitivity(model, with_af))
        )
        *seconds, now = rows[-1]
        print_row(
            case.subject, *(f"{each} s" for each in seconds), f"{now:.1f}%", f"{took_s:.0f} s"
        )
    *seconds, total = np.sum(rows, axis=0)
    print_row("All", *(f"{each:.0f} s" for each in seconds), f"{total / len(rows):.1f}%", "")
    print(f"\nThe shipped model's sensitivity is {before:.1f}%.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", choices=["train", "test"], default="test")
    main(parser.parse_args().side)

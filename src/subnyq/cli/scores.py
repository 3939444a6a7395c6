"""Prints what `evaluate` and `train` measured."""

from collections.abc import Mapping
from typing import Any

from subnyq.cli.printing import say, show_table
from subnyq.formatting import percent

Scores = Mapping[str, Any]

MOST_SUBJECTS = 50
LABEL_SCORES = {
    "accuracy": "Accuracy",
    "macro_f1": "Macro F1",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "f1": "F1",
    "unreadable": "Unreadable",
}


def show_validation(model: Scores) -> None:
    scores = model["validation"]
    count = scores["subjects"]
    say(f"On {count} held-out subject{'s' * (count != 1)}:")
    for unit in ("windows", "records"):
        if (own := scores.get(unit)) and own.get("sensitivity", 0) is None:
            specificity = percent(own["specificity"])
            say(f"  {own['count']:,} {unit}, none of a flagged label: specificity {specificity}")
        elif own:
            f1 = f", F1 {own['f1']:.2f}" if own.get("f1") is not None else ""
            say(
                f"  {own['count']:,} {unit}: accuracy {percent(own['accuracy'])}{f1}; "
                f"always guessing the commonest class scores {percent(own['commonest_class'])}"
            )


def show_scores(scores: Scores) -> None:
    level = f" at level {scores['level']}" if scores["level"] else ""
    say(
        f"{scores['model']}{level} on {', '.join(scores['data'])}: {scores['subjects']:,} subjects,"
        f" and {scores['subjects_left_out']:,} left out because the model has seen them"
    )
    for unit in ("windows", "records"):
        if own := scores.get(unit):
            keys = [key for key in LABEL_SCORES if key in own]
            show_table(
                [unit.capitalize(), *(LABEL_SCORES[key] for key in keys)],
                [[f"{own['count']:,}", *(percent(own[key]) for key in keys)]],
            )
            _show_confusion(own["confusion"])
    if too_short := scores["labels_too_short_to_score"]:
        say(f"Not scored, as no window lies within them: {', '.join(too_short)}")
    if episodes := scores.get("episodes"):
        say(
            f"Episodes (EC57): sensitivity {percent(episodes['sensitivity'])}, "
            f"positive predictivity {percent(episodes['positive_predictivity'])}\n"
            f"  by duration: sensitivity {percent(episodes['duration_sensitivity'])}, "
            f"positive predictivity {percent(episodes['duration_positive_predictivity'])}\n"
            f"  over 30 s: {episodes['over_30_s_found']} of {episodes['over_30_s']} found\n"
            f"Burden error, mean of recordings: {percent(scores['burden_error'])}"
        )
    for label, called in scores.get("unscored", {}).items():
        say(f"Unscored {label} windows: " + ", ".join(f"{n} called {c}" for c, n in called.items()))
    if prd := scores.get("prd"):
        say(
            f"PRD on {prd['windows']:,} rightly flagged windows: "
            f"median {prd['median']:.2f}, mean {prd['mean']:.2f}"
        )
    cost = scores["cost"]
    say(f"A second: {cost['measurements_per_s']:.1f} measurements, {cost['bytes_per_s']:.1f} bytes")
    energy = cost["modelled_energy"]
    say(
        f"Modelled power: {energy['total_uw']:.0f} µW (sensor {energy['sensor_uw']:.0f}, processor "
        f"{energy['cpu_uw']:.0f}, radio {energy['radio_uw']:.0f}); "
        f"{energy['battery_days']:,.0f} days on the battery"
    )
    if (changes := scores.get("changes")) and changes["noticed"]:
        say(
            f"Changes of label: {changes['noticed']} of {changes['count']} noticed, "
            f"after a median of {changes['median_delay_s']:.1f} s"
        )
    _show_subjects(scores["by_subject"])
    _show_sweep("Fixed level", scores.get("levels"))
    _show_sweep("Operating point", scores.get("operating_points"))


def _show_sweep(title: str, sweep: Mapping[str, Scores] | None) -> None:
    rows = []
    for name, scores in (sweep or {}).items():
        own, cost = scores.get("windows") or scores["records"], scores["cost"]
        energy = cost["modelled_energy"]
        row = {title: name, "Accuracy": percent(own["accuracy"])}
        if "sensitivity" in own:
            row |= _detection(scores, own) | {"Bytes/s": f"{cost['bytes_per_s']:.1f}"}
        else:
            row |= {
                "Macro\nF1": percent(own["macro_f1"]),
                "Samples": percent(cost["share_of_samples"]),
                "Sensor\nenergy saved": percent(energy["sensor_saved"]),
                "Multiply-\nadds": f"{cost['multiply_adds_per_window']:,.0f}",
            }
        row["Modelled\nµW"] = f"{energy['total_uw']:,.0f}"
        rows.append(row | {"Battery\ndays": f"{energy['battery_days']:,.0f}"})
    if rows:
        show_table(list(rows[0]), [list(row.values()) for row in rows])


def _detection(scores: Scores, own: Scores) -> dict[str, str]:
    return {
        "Se": percent(own["sensitivity"]),
        "Sp": percent(own["specificity"]),
        "Burden error": percent(scores.get("burden_error")),
        "PRD": f"{scores['prd']['median']:.2f}" if "prd" in scores else "-",
    }


def _show_confusion(confusion: Mapping[str, Mapping[str, int]]) -> None:
    called = next(iter(confusion.values()), {})
    rows = [[label, *(f"{count:,}" for count in row.values())] for label, row in confusion.items()]
    show_table(["True \\ called", *called], rows)


def _show_subjects(by_subject: Mapping[str, Scores]) -> None:
    if len(by_subject) > MOST_SUBJECTS:
        say("--json lists the scores of each subject.")
        return
    rows = []
    for subject, scores in by_subject.items():
        own = scores.get("windows") or scores["records"]
        row = {"Subject": subject, "Accuracy": percent(own["accuracy"])}
        if "sensitivity" in own:
            row |= _detection(scores, own)
        row["Unreadable"] = percent(own["unreadable"])
        rows.append(row | {"Bytes/s": f"{scores['cost']['bytes_per_s']:.1f}"})
    show_table(list(rows[0]), [list(row.values()) for row in rows])

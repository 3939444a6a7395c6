"""Prints what `evaluate` and `train` measured, within 80 columns."""

from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import Any

from subnyq.cli.printing import say, show_table
from subnyq.formatting import percent

Scores = Mapping[str, Any]
Row = Mapping[str, str]

WIDTH = 80
MOST_SUBJECTS = 50
FEW_SUBJECTS, FEW_WINDOWS = 10, 30
NOTHING = percent(None)
DETECTION = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "positive_predictivity": "Positive\npredictivity",
    "f1": "F1",
}


def show_validation(model: Scores) -> None:
    for parent in model["continued_from"]:
        _say(
            f"Continued from {parent['name']} ({parent['key']}) on {parent['windows']:,} windows, "
            f"of which {parent['wrong_before']:,} were wrong and {parent['wrong_after']:,} "
            "still are. That is no score on new people: use `subnyq evaluate`."
        )
    if not (scores := model["validation"]):
        return
    count = scores["subjects"]
    subjects = f"{count} held-out subject{'s' * (count != 1)}"
    if scores.get("same_person"):
        say("On held-out sessions or time of the same person:")
    else:
        role = "chose no setting" if scores.get("chose_no_setting") else "also chose its settings"
        say(f"On {subjects}, who {role}:")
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
    if count > 1 and (spread := scores.get("spread")):
        lowest, middle, highest = (percent(spread[key]) for key in ("lowest", "median", "highest"))
        say(f"  by subject: from {lowest} to {highest}, with a median of {middle}")
    if scores["windows"]["count"] < FEW_WINDOWS:
        _say("That is too little data for a score. Give longer recordings.")
    if scores.get("same_person"):
        _say("This says nothing of other people, who usually score much lower. Add subjects.")
    elif count < FEW_SUBJECTS:
        _say("That is few subjects: others may score 10 points lower, or more.")
    if scores.get("learned_from_since"):
        _say("After this score, the classifier went on to learn from the held-out data too.")


def show_scores(scores: Scores) -> None:
    level = f" at level {scores['level']}" if scores["level"] else ""
    level += " in int8" * scores["int8"]
    _say(
        f"{scores['model']}{level} on {', '.join(scores['data'])}: {scores['subjects']:,} subjects,"
        f" and {scores['subjects_left_out']:,} left out because the model has seen them"
    )
    for unit in ("windows", "records"):
        if (own := scores.get(unit)) and own["count"]:
            _show_labels(unit, own)
    _show_unscored(scores)
    for label, episodes in scores.get("episodes", {}).get("by_label", {}).items():
        if scores["windows"]["count"]:
            _show_episodes(label, episodes)
    if scores.get("burden_error") is not None:
        _say(f"Burden error, mean of recordings: {percent(scores['burden_error'])}")
    _show_curve(scores.get("curve", []))
    _show_named(scores)
    _show_findings(scores)
    if prd := scores.get("prd"):
        _say(
            f"PRD on {prd['windows']:,} rebuilt windows whose true label is flagged: "
            f"median {prd['median']:.2f}, mean {prd['mean']:.2f}"
        )
    cost = scores["cost"]
    _say(
        f"A second: {cost['measurements_per_s']:.1f} measurements, {cost['bytes_per_s']:.1f} bytes"
    )
    energy = cost["modelled_energy"]
    _say(
        f"Modelled power: {energy['total_uw']:.0f} µW (sensor {energy['sensor_uw']:.0f}, processor "
        f"{energy['cpu_uw']:.0f}, radio {energy['radio_uw']:.0f}); "
        f"{energy['battery_days']:,.0f} days on the battery"
    )
    if registers := energy.get("sensor_registers"):
        _say(f"The sensor's currents need {registers}")
    if (changes := scores.get("changes")) and changes["noticed"]:
        _say(
            f"Changes of label: {changes['noticed']} of {changes['count']} noticed, "
            f"after a median of {changes['median_delay_s']:.1f} s"
        )
    _show_subjects(scores["by_subject"] if scores["windows"]["count"] else {})
    _show_sweep("Fixed level", scores.get("levels", {}))
    _show_sweep("Operating point", scores.get("operating_points", {}))


def _say(text: str) -> None:
    say(fill(text, WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False))


def _show_rows(rows: Sequence[Row]) -> None:
    """Leave out the columns that hold nothing, and the table if that leaves no figure."""
    titles = [title for row in rows[:1] for title in row if any(r[title] != NOTHING for r in rows)]
    if len(titles) > 1:
        show_table(titles, [[row[title] for title in titles] for row in rows])


def _show_labels(unit: str, scores: Scores) -> None:
    titles = {"accuracy": "Accuracy", **DETECTION, "unreadable": "Unreadable"}
    if "f1" not in scores:
        titles = {"accuracy": "Accuracy", "macro_f1": "Macro F1", "unreadable": "Unreadable"}
    count = {unit.capitalize(): f"{scores['count']:,}"}
    _show_rows([count | {title: percent(scores[key]) for key, title in titles.items()}])
    confusion = scores["confusion"]
    called = [label for label in next(iter(confusion.values())) if _was_called(label, confusion)]
    widest = len(f"{scores['count']:,}")
    needed = max(13, *map(len, confusion)) + sum(max(len(label), widest) + 3 for label in called)
    if needed <= WIDTH:
        rows = [[true, *(f"{row[each]:,}" for each in called)] for true, row in confusion.items()]
        show_table(["True \\ called", *called], rows)
    if needed > WIDTH or len(confusion) > 3 or _flags_several(scores):
        _show_rows([_label_row(label, scores) for label in scores["by_label"]])


def _was_called(label: str, confusion: Mapping[str, Mapping[str, int]]) -> bool:
    return label in confusion or any(row[label] for row in confusion.values())


def _flags_several(scores: Scores) -> bool:
    """Whether the pooled figures are no one label's."""
    pooled = [scores.get(key) for key in DETECTION]
    own = ([each[key] for key in DETECTION] for each in scores["by_label"].values())
    return scores.get("f1") is not None and pooled not in own


def _label_row(label: str, scores: Scores) -> Row:
    own = scores["by_label"][label]
    others = {name: n for name, n in scores["confusion"].get(label, {}).items() if name != label}
    worst = max(others, key=lambda name: others[name], default="")
    return {
        "Label": label,
        "Count": f"{own['count']:,}",
        "Se": percent(own["sensitivity"]),
        "+P": percent(own["positive_predictivity"]),
        "F1": percent(own["f1"]),
        "Most mistaken for": f"{worst} ({others[worst]:,})" if others.get(worst) else NOTHING,
    }


def _show_unscored(scores: Scores) -> None:
    if too_short := scores["labels_too_short_to_score"]:
        _say(f"Not scored, as no window lies within them: {', '.join(too_short)}")
    for key, reason in (("without_labels", "have no rhythm notes"), ("of_noise", "are noise")):
        if names := scores[f"recordings_{key}"]:
            some = ", ".join(names[:8]) + ", ..." * (len(names) > 8)
            _say(f"Not scored by label, as they {reason}: {len(names):,} recordings ({some})")
    for key, unit in (("unscored", "windows"), ("unscored_records", "records")):
        for label, called in scores.get(key, {}).items():
            calls = sorted(called.items(), key=lambda item: -item[1])
            counts = ", ".join(f"{count:,} called {name}" for name, count in calls)
            _say(f"Not scored, as the model has no label {label}: {unit} {counts}")


def _show_named(scores: Scores) -> None:
    for name, means in scores.get("columns", {}).items():
        _say(f"Mean {name}: " + ", ".join(f"{means[label]:.4g} in {label}" for label in means))
    for name, events in scores.get("events", {}).items():
        _say(f"{name}: {events['count']:,}, or {events['an_hour']:,.1f} an hour")
        for kind, own in events.get("by_kind", {}).items():
            _show_episodes(kind, own)
    if beats := scores.get("beats"):
        _say(
            f"Beats within 150 ms: sensitivity {percent(beats['sensitivity'])}, "
            f"positive predictivity {percent(beats['positive_predictivity'])}"
        )


def _show_curve(points: Sequence[Scores]) -> None:
    titles = {
        "sensitivity": "Se",
        "positive_predictivity": "+P",
        "episode_sensitivity": "Episode\nSe",
        "episode_positive_predictivity": "Episode\n+P",
    }
    _show_rows(
        [
            {"episodes.\nthreshold": str(point["threshold"])}
            | {title: percent(point[key]) for key, title in titles.items()}
            | {"False episodes\na day": _daily(point["false_a_day"])}
            for point in points
        ]
    )


def _daily(rate: float | None) -> str:
    return NOTHING if rate is None else f"{rate:,.1f}"


def _show_findings(scores: Scores) -> None:
    counted = {"true": "True", "found": "Found", "with_strip": "With\nstrip", "false": "False"}
    _show_rows(
        [
            {"Event": kind}
            | {title: f"{own[key]:,}" for key, title in counted.items()}
            | {"False\na day": _daily(own["false_a_day"])}
            | {"Time\nfound": percent(own["duration_sensitivity"])}
            for kind, own in scores.get("findings", {}).items()
        ]
    )
    if alarms := scores.get("alarms"):
        total = {
            key: sum(own[key] for own in alarms.values()) for key in next(iter(alarms.values()))
        }
        _show_rows(
            [
                {
                    "Alarm": kind,
                    "True, raised": f"{own['true_raised']} of {own['true']}",
                    "False, not raised": f"{own['false'] - own['false_raised']} of {own['false']}",
                }
                for kind, own in (alarms | {"all": total}).items()
            ]
        )


def _show_episodes(label: str, episodes: Scores) -> None:
    daily = episodes["false_a_day"]
    false = "" if daily is None else f"; {_daily(daily)} false a day"
    if not episodes["true"]:
        _say(
            f"{label} episodes (EC57): none is true, and {episodes['called']:,} were called{false}"
        )
        return
    _say(
        f"{label} episodes (EC57): sensitivity {percent(episodes['sensitivity'])} "
        f"({episodes['found']}/{episodes['true']}), "
        f"positive predictivity {percent(episodes['positive_predictivity'])} "
        f"({episodes['confirmed']}/{episodes['called']}){false}"
    )
    say(
        f"  by duration: sensitivity {percent(episodes['duration_sensitivity'])}, "
        f"positive predictivity {percent(episodes['duration_positive_predictivity'])}\n"
        f"  over 30 s: {episodes['over_30_s_found']} of {episodes['over_30_s']} found"
    )


def _show_sweep(title: str, sweep: Mapping[str, Scores]) -> None:
    rows = []
    for name, scores in sweep.items():
        own, cost = scores["windows"], scores["cost"]
        energy = cost["modelled_energy"]
        row = {title: name, "Accuracy": percent(own["accuracy"])}
        if "sensitivity" in own:
            row |= _detection(scores) | {"Bytes/s": f"{cost['bytes_per_s']:.1f}"}
        else:
            row |= {
                "Macro\nF1": percent(own["macro_f1"]),
                "Samples": percent(cost["share_of_samples"]),
                "Sensor\nenergy\nsaved": percent(energy["sensor_saved"]),
                "Multiply\nadds": f"{cost['multiply_adds_per_window']:,.0f}",
            }
        rows.append(row | {"Modelled\nµW": f"{energy['total_uw']:,.0f}"})
    _show_rows(rows)


def _detection(scores: Scores) -> dict[str, str]:
    return {
        "Se": percent(scores["windows"]["sensitivity"]),
        "Sp": percent(scores["windows"]["specificity"]),
        "Burden\nerror": percent(scores["burden_error"]),
        "PRD": f"{scores['prd']['median']:.2f}" if "prd" in scores else NOTHING,
    }


def _show_subjects(by_subject: Mapping[str, Scores]) -> None:
    if len(by_subject) > MOST_SUBJECTS:
        say("--json lists the scores of each subject.")
        return
    rows = []
    for subject, scores in by_subject.items():
        own = scores["windows"]
        row = {"Subject": subject, "Accuracy": percent(own["accuracy"])}
        if "sensitivity" in own:
            row |= _detection(scores)
        row["Unreadable"] = percent(own["unreadable"])
        rows.append(row | {"Bytes/s": f"{scores['cost']['bytes_per_s']:.1f}"})
    _show_rows(rows)

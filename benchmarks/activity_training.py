"""Training imu-activity, beside adaptive-cnn at the fewest epochs that match its paper."""

import tempfile
from pathlib import Path

import subnyq
from benchmarks.processes import measure_command
from benchmarks.timing import at_each_thread_count, print_row

EPOCHS = ((1, 1), (2, 1), (5, 1), (10, 2))  # at the full rate, and over all ten rates


def matches_the_paper(model):
    scores = subnyq.evaluate(model, "uci_har")
    full, tenth = (scores["levels"][name]["windows"]["accuracy"] for name in ("100", "10"))
    adaptive = any(
        own["windows"]["accuracy"] >= 0.87 and own["cost"]["share_of_samples"] <= 0.25
        for own in scores["operating_points"].values()
    )
    return full >= 0.88 and tenth >= 0.73 and adaptive


def benchmark(threads):
    print_row("Training", "Seconds", "Peak memory, MB", "Accuracy at budget_share=0.1", header=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"

        def train(recipe, data, **settings):
            changes = [f"--set=classifier.{key}={value}" for key, value in settings.items()]
            seconds, memory = measure_command("train", recipe, data, "-o", path, *changes)
            return f"{recipe} {settings or ''}", f"{seconds:.1f}", f"{memory:.0f}"

        for settings in ({}, {"updates": 250}):
            row = train("imu-activity", "hapt", **settings)
            model = subnyq.load(path).changed({"budget_share": 0.1})
            print_row(
                *row, f"{subnyq.evaluate(model, 'hapt', sweep=False)['windows']['accuracy']:.1%}"
            )
        for epochs, tuning_epochs in EPOCHS:
            row = train("adaptive-cnn", "uci_har", epochs=epochs, tuning_epochs=tuning_epochs)
            if matches_the_paper(path):
                print_row(*row, "")
                break


if __name__ == "__main__":
    at_each_thread_count(benchmark, __doc__)

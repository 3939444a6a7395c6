"""The demo: the shipped AF monitor on a simulated ECG."""

from pathlib import Path

from subnyq.io import simulate_ecg
from subnyq.report.recording import write_report
from subnyq.results.model import load
from subnyq.results.result import Result

DURATION_S = 600
AF_S = (240, 360)


def demo(folder: str | Path | None = None) -> Result:
    """Run ten simulated minutes with one AF episode. With `folder`, write the result there."""
    return load("ecg-af").run(
        simulate_ecg(DURATION_S, af=[AF_S]), folder=folder, writers=[write_report]
    )

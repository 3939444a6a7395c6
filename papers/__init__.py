"""The two papers' experiments. Run them from the checkout, as `python -m papers.NAME`."""

import sys
from pathlib import Path

# The benchmarks define the papers' splits. They are scripts that import each other by bare name.
sys.path.append(str(Path(__file__).resolve().parents[1] / "benchmarks"))

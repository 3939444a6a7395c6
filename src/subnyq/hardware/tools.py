"""Runs the chip designer's programs."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from subnyq.errors import SubnyqError


def call(command: Sequence[str], folder: Path) -> str:
    """Run `command` in `folder`, and return its standard output."""
    name = Path(command[0]).name
    if not shutil.which(command[0]):
        raise SubnyqError(f"{name}: not found; install it, or add its folder to PATH")
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SubnyqError(f"{folder}: {name} failed:\n{(done.stdout + done.stderr)[-2000:]}")
    return done.stdout

"""Compiles, runs and sizes exported C, with whichever compilers are installed."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from subnyq.errors import SubnyqError

ARM = "arm-none-eabi-"
STRICT = ("-std=c99", "-Wall", "-Wextra", "-pedantic")
CORTEX_M4 = ("-O2", "-mcpu=cortex-m4", "-mthumb")
IMAGE_FLAGS = (*CORTEX_M4, "--specs=rdimon.specs", "-Wl,--section-start=.vectors=0")
EMULATOR = ("qemu-system-arm", "-M", "mps2-an386", "-nographic", "-semihosting", "-kernel")
TIME_LIMIT_S = 600


class Size(NamedTuple):
    """In bytes."""

    flash: int  # on a Cortex-M4, with the C library's functions that are called
    state: int
    stack: int  # at most: the frames of all its functions together


def run(command: Sequence[str | Path], folder: Path) -> str:
    """Return a tool's output. If it fails, raise an error with its most telling line."""
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            timeout=TIME_LIMIT_S,
            check=False,
        )
    except subprocess.TimeoutExpired:
        reason = f"still running after {TIME_LIMIT_S} s"
    except OSError as error:  # such as a cross compiler's program
        reason = f"cannot be run ({error.strerror})"
    else:
        if not done.returncode:
            return done.stdout
        lines = done.stdout.splitlines() or [f"exit status {done.returncode}"]
        reason = next((line for line in lines if "error" in line.lower()), lines[-1])
    raise SubnyqError(
        f"{Path(command[0]).name}: {reason}\n"
        "The C failed its check; if the compiler is at fault, name one for this machine in CC"
    )


def host_compiler() -> list[str] | None:
    chosen = os.environ.get("CC", "").strip()
    if not chosen:
        return next(([name] for name in ("cc", "gcc", "clang") if shutil.which(name)), None)
    with suppress(ValueError):  # an unclosed quote
        name, *flags = shlex.split(chosen)
        if path := shutil.which(name):
            return [str(Path(path).absolute()), *flags]
    raise SubnyqError(f"CC={chosen}: no such compiler; name one for this machine, or unset CC")


def has_cross_compiler() -> bool:
    """Say whether Arm's compiler is installed, and a C library for it too."""
    if not shutil.which(f"{ARM}gcc"):
        return False
    return Path(run([f"{ARM}gcc", "-print-file-name=libc.a"], Path.cwd()).strip()).is_absolute()


def self_test(folder: Path, sources: Sequence[str]) -> str:
    """Build and run the example, which checks the C against the reference, and say where."""
    passed = []
    with TemporaryDirectory() as scratch:
        program = Path(scratch, "example")
        if compiler := host_compiler():
            run([*compiler, *STRICT, "-O1", *sources, "main.c", "-o", program], folder)
            run([program], folder)
            passed.append("on this machine")
        if shutil.which(EMULATOR[0]) and has_cross_compiler():
            image = [*sources, "main.c", "qemu_start.c", "-o", str(program)]
            run([f"{ARM}gcc", *STRICT, *IMAGE_FLAGS, *image], folder)
            run([*EMULATOR, program], folder)
            passed.append("on an emulated Cortex-M4")
    if not passed:
        return "not run, as no C compiler was found"
    return f"identical to the integer reference {' and '.join(passed)}"


def measure_size(
    folder: Path,
    name: str,
    part: str,
    sources: Sequence[str],
    flags: Sequence[str] = (),
    *,
    arm: bool,
) -> Size:
    compiler = [f"{ARM}gcc", *CORTEX_M4] if arm else [*(host_compiler() or []), "-O2"]
    with TemporaryDirectory() as path:
        scratch, folder = Path(path), folder.resolve()
        (scratch / "state.c").write_text(f'#include "{name}.h"\n{name}_{part}_t state;\n')
        inputs = [*flags, *(str(folder / source) for source in sources), "state.c"]
        run([*compiler, "-c", "-fno-common", "-fstack-usage", "-I", folder, *inputs], scratch)
        objects = sorted(scratch.glob("*.o"))
        if arm:
            run([*compiler, "-nostartfiles", "-Wl,-e,0", *objects, "-o", "part"], scratch)
        table = run([f"{ARM}size", "part"] if arm else ["size", *objects], scratch)
        frames = [line for file in scratch.glob("*.su") for line in file.read_text().splitlines()]
    rows = [map(int, line.split()[:3]) for line in table.splitlines()[1:]]
    code, data, zeroed = map(sum, zip(*rows, strict=True))
    return Size(code + data, data + zeroed, sum(int(line.split("\t")[1]) for line in frames))


def describe_size(
    folder: Path, name: str, part: str, sources: Sequence[str], flags: Sequence[str]
) -> str:
    arm = has_cross_compiler()
    if not arm and not (host_compiler() and shutil.which("size")):
        return f"install {ARM}gcc to get its flash and RAM"
    size = measure_size(folder, name, part, sources, flags, arm=arm)
    where = "on a Cortex-M4" if arm else f"on this machine; install {ARM}gcc for a Cortex-M4's"
    return (
        f"{size.flash:,} bytes of flash and {size.state + size.stack:,} of RAM "
        f"(at most {size.stack:,} of them stack) {where}"
    )

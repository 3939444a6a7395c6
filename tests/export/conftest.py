"""Builds exported C under the sanitizers, and plays scripts through it."""

import shutil
import subprocess
from functools import cache

import pytest

from subnyq.export import toolchain
from subnyq.export.c import Library

REPLAY = """
#include <stdio.h>
#include "NAME.h"

int main(void)
{
    static NAME_test_t scratch;
    static int32_t script[1 << 20];
    size_t words = fread(script, sizeof *script, sizeof script / sizeof *script, stdin);
    printf("%zu", feof(stdin) ? NAME_replay(&scratch, script, words) : SIZE_MAX);
    return 0;
}
"""


@pytest.fixture(scope="session")
def cortex_m4():
    if not (toolchain.has_cross_compiler() and shutil.which(toolchain.EMULATOR[0])):
        pytest.skip("install gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm")


@pytest.fixture(scope="session")
def first_difference(compile_c, tmp_path_factory):
    """Return the step at which a model's C departs from a script, or 0."""

    @cache
    def build(model):
        folder, library = tmp_path_factory.mktemp("c"), Library(model)
        library.write(folder)
        (folder / "replay.c").write_text(REPLAY.replace("NAME", library.name))
        return compile_c(folder, *library.flags, *library.sources, "replay.c")

    def replay(model, script):
        done = subprocess.run(build(model), input=script.tobytes(), capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return int(done.stdout)

    return replay

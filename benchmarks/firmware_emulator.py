"""Counts instructions on the emulated Cortex-M4, for the firmware benchmarks.

It replays the exporter's own self-test scripts, so it alone of those benchmarks imports internals.
"""

import ctypes
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from subnyq.export import toolchain
from subnyq.export.c import Library
from subnyq.export.rendering import TEMPLATES
from subnyq.integer.scripts import node_script
from subnyq.methods.motion.c import activity_script
from subnyq.methods.rhythm.c import classifier_script
from subnyq.pipeline.measurements import to_counts

__all__ = [
    "Built",
    "activity_script",
    "classifier_script",
    "count_instructions",
    "node_script",
    "to_counts",
    "toolchain",
]

# With -icount, every instruction takes 2^6 ns of the board's time, which its 25 MHz timer counts.
COUNTING = ("-icount", "shift=6")
TICKS_AN_INSTRUCTION = 1.6

COUNTER = r"""
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define TIMER ((volatile uint32_t *)0x40000000)
#define COUNT(work) do { uint32_t from = TIMER[1]; work; ticks += from - TIMER[1]; } while (0)

static int64_t ticks;
__attribute__((noinline)) static int measure(void);

int main(void)
{
    uint32_t turns = 500000;
    *(volatile uint32_t *)0xE000ED88 |= 0xF << 20; /* the peers need the floating-point unit */
    TIMER[2] = UINT32_MAX, TIMER[0] = 1;
    COUNT(__asm__ volatile("1: subs %0, #1\n\tbne 1b" : "+r"(turns) : : "cc"));
    printf("%ld ", (long)ticks);
    ticks = 0;
    int status = measure();
    printf("%ld %ld\n", (long)(ticks >> 20), (long)(ticks & 0xFFFFF));
    return status;
}
"""

REPLAY = r"""
#include "NAME.h"

/* The linker sends the replay's calls through here, so only the library's work is counted. */
#define COUNTED(function)                                                            \
    uintptr_t __real_##function(uintptr_t, uintptr_t, uintptr_t, uintptr_t);         \
    uintptr_t __wrap_##function(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d)  \
    { uintptr_t result; COUNT(result = __real_##function(a, b, c, d)); return result; }

static NAME_test_t scratch;

static int measure(void)
{
    FILE *file = fopen("script", "rb");
    int32_t *script = malloc(4 * WORDS);
    return fread(script, 4, WORDS, file) != WORDS || NAME_replay(&scratch, script, WORDS);
}
"""

UNCOUNTED_RADIO = r"""
static NAME_send_t *radio;
static bool send(void *context, const uint8_t *packet, size_t size)
{
    uint32_t from = TIMER[1];
    bool taken = radio(context, packet, size);
    ticks -= from - TIMER[1];
    return taken;
}

bool __real_NAME_node_start(NAME_node_t *, const NAME_setup_t *);
bool __wrap_NAME_node_start(NAME_node_t *node, const NAME_setup_t *own)
{
    bool started;
    NAME_setup_t setup = *own;
    radio = own->send;
    setup.send = send;
    COUNT(started = __real_NAME_node_start(node, &setup));
    return started;
}
"""


def count_instructions(folder, code, *arguments):
    """Run `measure` in `code`, and return the instructions inside its COUNTs."""
    (folder / "counter.c").write_text(COUNTER + code)
    (folder / "start.c").write_text(TEMPLATES.get_template("c/qemu_start.c.j2").render())
    flags = [*toolchain.IMAGE_FLAGS, "counter.c", "start.c", *arguments, "-o", "image"]
    subprocess.run([f"{toolchain.ARM}gcc", *flags], cwd=folder, check=True)
    emulator, *options = toolchain.EMULATOR
    output = toolchain.run([emulator, *COUNTING, *options, "image"], folder)
    million, high, low = map(int, output.split())
    assert abs(million / TICKS_AN_INSTRUCTION - 1e6) < 10, "the timer doesn't count instructions"
    return ((high << 20) + low) / TICKS_AN_INSTRUCTION


class Built:
    """A model's library, compiled for this machine and ready for the emulator."""

    def __init__(self, model):
        self._scratch = TemporaryDirectory()
        self.folder, self.library = Path(self._scratch.name), Library(model)
        self.model, self.name = self.library.model, self.library.name
        self.library.write(self.folder)
        sources = *self.library.flags, *self.library.sources
        host = [*toolchain.host_compiler(), "-O2", "-shared", "-fPIC"]
        toolchain.run([*host, *sources, "-o", "host.so"], self.folder)
        toolchain.run([f"{toolchain.ARM}gcc", *toolchain.CORTEX_M4, "-c", *sources], self.folder)
        self._replay = getattr(ctypes.CDLL(self.folder / "host.so"), f"{self.name}_replay")
        self._replay.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t

    def agrees_on_host(self, script):
        scratch = ctypes.create_string_buffer(1 << 22)
        return self._replay(scratch, script.ctypes.data, len(script)) == 0

    def instructions(self, script, *functions):
        """Replay on the emulator, which fails unless all bits agree, and count these functions."""
        script.tofile(self.folder / "script")
        code = REPLAY + "".join(f"COUNTED(NAME_{function})\n" for function in functions)
        if "node_receive" in functions:
            code, functions = code + UNCOUNTED_RADIO, (*functions, "node_start")
        return count_instructions(
            self.folder,
            code.replace("NAME", self.name),
            f"-DWORDS={len(script)}",
            *(f"-Wl,--wrap={self.name}_{function}" for function in functions),
            *(Path(source).with_suffix(".o") for source in self.library.sources),
        )

    def size(self, part):
        sources, flags = self.library.parts[part], self.library.flags
        return toolchain.measure_size(self.folder, self.name, part, sources, flags, arm=True)

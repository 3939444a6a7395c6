"""The exported C node, built for this machine."""

import ctypes

import numpy as np
from support import ecg

from subnyq.integer.samples import UNIT_GAIN

SEND = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
MICROVOLTS_A_STEP = 5


class Setup(ctypes.Structure):
    _fields_ = (
        ("gain", ctypes.c_int32),
        ("send", SEND),
        ("context", ctypes.c_void_p),
        ("boot", ctypes.c_uint32),
        ("serial", ctypes.c_uint32),
        ("start_us", ctypes.c_int64),
        ("lead", ctypes.c_char_p),
    )


def readings(duration_s=300):
    return np.rint(ecg(duration_s) * 1000 / MICROVOLTS_A_STEP).astype(np.int32)


def millivolts(steps):
    return (steps * MICROVOLTS_A_STEP / 1000).astype(np.float32)


class CNode:
    """The compiled node, with the methods of the Python one."""

    def __init__(self, library, boot=1, lead="", is_busy=lambda: False):
        self._library, self._state = library, ctypes.create_string_buffer(1 << 16)
        self._outbox = []

        def send(_, packet, size):
            return not is_busy() and not self._outbox.append(ctypes.string_at(packet, size))

        self._setup = Setup(
            MICROVOLTS_A_STEP * UNIT_GAIN, SEND(send), None, boot, 0, 0, lead.encode()
        )
        self._call("start", ctypes.byref(self._setup))

    def _call(self, name, *arguments):
        getattr(self._library, f"snq_node_node_{name}")(self._state, *arguments)

    def _frames(self):
        while self._outbox:
            yield self._outbox.pop(0)

    def push(self, samples):
        steps = np.rint(samples * 1000 / MICROVOLTS_A_STEP).astype(np.int32)
        for block in np.array_split(steps, 1 + len(steps) // 100):
            yield from self._frames()
            self._call("push", block.tobytes(), ctypes.c_size_t(len(block)))
        yield from self._frames()

    def receive(self, data):
        self._call("receive", data, ctypes.c_size_t(len(data)))

    def finish(self, duration_s=None):
        self._call("finish")
        for _ in range(100):
            self._call("flush")
        return self._frames()

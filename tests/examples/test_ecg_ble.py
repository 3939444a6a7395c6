"""The example's ECG node, on a link of 20-byte notifications that drops."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
from c_nodes import MICROVOLTS_A_STEP, SEND, Setup, millivolts, readings
from support import recording

from subnyq.export import toolchain
from subnyq.export.c import Library
from subnyq.integer.samples import UNIT_GAIN
from subnyq.pipeline.tables import Update

EXAMPLE = Path(__file__).parents[2] / "examples" / "ecg-ble"
BUFFERS, BLOCK, OUTAGE_S = 3, 16, (120, 135)


def test_a_disconnection_loses_no_window(ecg_af, compile_c, tmp_path):
    model = ecg_af.changed({"link.frame_bytes": 20})
    library = Library(model)
    library.write(tmp_path)
    flags = *toolchain.STRICT, "-std=c11", "-Werror", "-shared", "-fPIC", "-I.", "-o", "link.so"
    sources = EXAMPLE / "ecg_ble.c", *library.parts["node"]
    subprocess.run([*toolchain.host_compiler(), *flags, *sources], cwd=tmp_path, check=True)
    c, link = ctypes.CDLL(tmp_path / "link.so"), ctypes.create_string_buffer(1 << 16)
    queued, updates, gateway, steps = [], [], model.gateway(), readings()

    @SEND
    def notify(_, payload, size):
        return len(queued) < BUFFERS and not queued.append(ctypes.string_at(payload, size))

    def connection_event(block, *, is_connected=True):
        c.ecg_ble_on_subscription(link, is_connected)
        for payload in queued * is_connected:  # a disconnection drops what the stack held
            assert len(payload) <= 20
            updates.append(gateway.receive(payload))
            for start in range(0, len(updates[-1].reply), 20):
                piece = updates[-1].reply[start : start + 20]
                c.ecg_ble_on_write(link, piece, ctypes.c_size_t(len(piece)))
        queued.clear()
        c.ecg_ble_poll(link, block.tobytes(), ctypes.c_size_t(len(block)))

    assert c.ecg_ble_start(link, Setup(gain=MICROVOLTS_A_STEP * UNIT_GAIN, boot=1), notify, None)
    for at, block in enumerate(steps.reshape(-1, BLOCK)):
        is_connected = not OUTAGE_S[0] <= at * BLOCK / 256 < OUTAGE_S[1]
        connection_event(block, is_connected=is_connected)
    c.ecg_ble_finish(link)
    for _ in range(200):
        connection_event(steps[:0])
    windows = Update.join([*updates, gateway.finish()]).windows
    direct = model.run(recording(millivolts(steps))).windows
    assert "" not in windows.level
    assert np.mean(windows.label == direct.label) > 0.99
    assert windows.reconstructed[windows.label == "AF"].all()

"""TS-CAR from end to end: the C node, frames, the Verilog, the head, and waveforms."""

import shutil

import numpy as np
import pytest
from c_nodes import MICROVOLTS_A_STEP, millivolts
from support import recording

import subnyq
from subnyq.evaluation import Truth, prd
from subnyq.hardware import Bench, Host, Task, compile_model, run_reference

SECONDS = 240


def test_a_real_record_goes_through_the_node_and_the_engine(tscar_af, c_node, real_data, tmp_path):
    pytest.importorskip("amaranth", reason="needs the hardware extra")
    if not shutil.which("verilator"):
        pytest.skip("needs verilator")
    source, first = subnyq.read(real_data / "mitdb" / "202.hea"), 1020
    lead = source.samples([0], 512)[first * 512 :][: SECONDS * 512, 0]
    samples, node = millivolts(np.rint(lead * 1000 / MICROVOLTS_A_STEP)), c_node(tscar_af)
    (tmp_path / "sent.snq").write_bytes(b"".join([*node.push(samples), *node.finish()]))

    assert "warning" not in subnyq.export.to_verilog(tscar_af, tmp_path / "engine")
    bench, program = Bench(tmp_path / "engine"), compile_model(tscar_af)
    host = Host(tscar_af, program.design, tmp_path / "sent.snq")

    def on_the_engine(task, words):
        """The bench fails unless the Verilog gives every one of these words."""
        outcome = run_reference(program.doing(task), words)
        assert len(bench.compare(program.doing(task), words, outcome)) == len(words)
        return outcome.coefficients

    codes = on_the_engine(Task.CODE, host.inputs)
    flagged = host.flag(codes)
    fine = on_the_engine(Task.DECODE, np.hstack([host.inputs, codes])[flagged])
    waveforms = host.waveforms(fine, flagged)

    starts_s = first + np.arange(SECONDS, dtype=float)
    is_af = Truth(source.annotations(), ["AF"]).over(starts_s, starts_s + 1, 0.5) == 0
    assert 60 < is_af.sum() < SECONDS - 60
    assert np.mean(flagged == is_af) > 0.9
    in_float = tscar_af.run(recording(samples, 512))
    assert np.sum(flagged != in_float.windows.reconstructed) <= 2
    original = samples.reshape(-1, 512)[flagged]
    exact = np.nanmean(prd(original, in_float.waveform().reshape(-1, 512)[flagged]))
    assert prd(original, waveforms).mean() < exact + 0.2 < 8

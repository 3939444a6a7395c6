"""The TS-CAR engine as Verilog, with its memory images, a test bench and a page on its use."""

from dataclasses import replace
from os import PathLike

import numpy as np

from subnyq.errors import SubnyqError
from subnyq.evaluation import prd
from subnyq.export.folder import ExportFolder
from subnyq.export.rendering import TEMPLATES
from subnyq.hardware import Design, Host, compile_model, run_reference
from subnyq.hardware.design import PIPELINE_CYCLES, Register
from subnyq.hardware.images import memory_images, vectors
from subnyq.hardware.program import Program
from subnyq.hardware.reference import worst_cycles
from subnyq.hardware.simulation import BUILD, RUN
from subnyq.hardware.stimuli import extreme_inputs, simulated_inputs, simulated_windows
from subnyq.pipeline.settings import EpisodeSettings
from subnyq.results.model import Model

SIMULATED_WINDOWS = 24


def export_verilog(
    model: Model, folder: str | PathLike[str], /, **options: object
) -> dict[str, object]:
    """Write the engine for `model`, and return facts about it.

    `options` are the fields of `subnyq.hardware.settings.HardwareSettings`.
    """
    program = compile_model(model, **options)
    if model.recipe.episodes != EpisodeSettings():
        raise SubnyqError("the engine has no operating point; leave episodes.* at their defaults")
    design = program.design
    engine = _engine(design)
    inputs = np.vstack([simulated_inputs(model, design, SIMULATED_WINDOWS), extreme_inputs(design)])
    outcome = run_reference(program, inputs)
    worst_label, worst = worst_cycles(program)
    memory_bits = design.multipliers * design.bank_words * design.coefficient.bits

    context = {
        "model": model,
        "program": program,
        "design": design,
        "registers": Register,
        "pipeline_cycles": PIPELINE_CYCLES,
        "worst_label": worst_label,
        "worst": worst,
        "memory_bits": memory_bits,
        "simulated": SIMULATED_WINDOWS,
        "build": BUILD,
        "run": RUN,
    }
    files = {
        name: TEMPLATES.get_template(f"verilog/{name}.j2").render(context)
        for name in ("tscar_bench.sv", "tscar_engine.md")
    } | {
        "model.hex": memory_images(program),
        "tscar_engine.v": engine,
        "vectors.txt": vectors(program, inputs, outcome),
    }
    with ExportFolder(folder, "snq-verilog").writing() as scratch:
        for name, text in files.items():
            (scratch / name).write_text(text, encoding="utf-8", newline="\n")
    return {
        "multipliers": f"{design.multipliers} + 1",
        "coefficients": str(design.coefficient),
        "data path": str(design.data),
        "coefficient memory": f"{memory_bits:,} bits",
        "cycles to classify": f"at most {worst_label:,}",
        "cycles to classify and reconstruct": f"at most {worst:,}",
        "test vectors": f"{len(inputs)} windows, {outcome.flagged.sum()} of them reconstructed",
        "on simulated ECG": _beside_float(model, program),
    }


def _beside_float(model: Model, program: Program) -> str:
    """Say what the widths and deadbands cost. The bench passes however coarse they are."""
    windows = simulated_windows(model, SIMULATED_WINDOWS)
    host = Host(model, program.design, windows)
    outcome = run_reference(replace(program, flagged=(True,) * len(model.classes)), host.inputs)
    sensed = model.sensor.measure(windows[..., None], 0)
    probabilities, codes, *_ = model.classifier.classify(sensed)
    assert model.decoder is not None
    assert codes is not None
    engine, exact = (
        prd(windows, each).mean()
        for each in (host.waveforms(outcome.coefficients), model.decoder.decode(sensed, codes))
    )
    same = np.sum(outcome.labels == probabilities.argmax(axis=1))
    return (
        f"{same} of {len(windows)} labels as in float; PRD {engine:.1f}, and {exact:.1f} in float"
    )


def _engine(design: Design) -> str:
    try:
        from subnyq.hardware.circuit import to_verilog
    except ModuleNotFoundError as error:
        raise SubnyqError(
            'Verilog export needs Amaranth; in the subnyq checkout, run: pip install ".[hardware]"'
        ) from error
    return to_verilog(design)

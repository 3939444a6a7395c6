"""The engine as Verilog, with its memory images, a test bench and a page on its use."""

from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from subnyq.errors import SubnyqError
from subnyq.evaluation import prd
from subnyq.export.folder import ExportFolder
from subnyq.export.merit import warning_for
from subnyq.export.rendering import TEMPLATES
from subnyq.hardware import Core, Design, Host, Task, compile_model, run_reference
from subnyq.hardware.design import PIPELINE_CYCLES, Register
from subnyq.hardware.fixed_point import Words
from subnyq.hardware.images import memory_images, vectors
from subnyq.hardware.program import Program, engine_stages
from subnyq.hardware.reference import worst_cycles
from subnyq.hardware.simulation import BUILD, RUN
from subnyq.hardware.stimuli import extreme_inputs, simulated_windows, sparse_measurements
from subnyq.pipeline.settings import EpisodeSettings
from subnyq.pipeline.stages import CodeClassifier, require
from subnyq.results.model import Model

SIMULATED_WINDOWS = 24
WORK = {
    Task.LABEL: "classify and reconstruct",
    Task.CODE: "code",
    Task.DECODE: "reconstruct from a stored code",
}


def export_verilog(
    model: Model, folder: str | PathLike[str], /, **options: object
) -> dict[str, object]:
    """Write the engine for `model`, and return facts about it.

    `options` are the fields of `subnyq.hardware.settings.HardwareSettings`.
    """
    program = compile_model(model, **options)
    if program.design.labels and model.recipe.episodes != EpisodeSettings():
        raise SubnyqError("the engine has no operating point; leave episodes.* at their defaults")
    windows = simulated_windows(model, SIMULATED_WINDOWS)
    host, warning = Host(model, program.design, windows), warning_for(model)
    codes = run_reference(program.doing(Task.CODE), host.inputs).coefficients
    stored = np.hstack([host.inputs, codes])
    facts = _write(program, stored, folder, model=model, warning=warning.get("warning"))

    # The bench passes however coarse the widths and deadbands are, so say what they cost.
    first, sensed = engine_stages(model)[0], model.sensor.measure(windows[..., None], 0)
    exact = first.solver.solve(first.sensor.normalise(sensed)[0], steps=first.steps)
    if program.design.labels:
        labels = run_reference(program, host.inputs).labels
        expected = model.classifier.classify(sensed).probabilities.argmax(axis=1)
    else:
        labels = host.judge(codes).argmax(axis=1)
        expected = require(first, CodeClassifier).judge(sensed, exact).argmax(axis=1)
    assert model.decoder is not None
    rebuilt = host.waveforms(run_reference(program.doing(Task.DECODE), stored).coefficients)
    in_fixed, in_float = (
        prd(windows, each).mean() for each in (rebuilt, model.decoder.decode(sensed, exact))
    )
    facts["on simulated ECG"] = (
        f"{np.sum(labels == expected)} of {len(windows)} labels as in float; "
        f"PRD {in_fixed:.1f}, and {in_float:.1f} in float"
    )
    return facts | warning


def export_core(
    core: Core, folder: str | PathLike[str], *, measurements: ArrayLike | None = None
) -> dict[str, object]:
    """Write a FISTA core, and return facts about it.

    Its bench runs `measurements` (rows, measurements), or else mixtures of the atoms.
    """
    given = sparse_measurements(core, SIMULATED_WINDOWS) if measurements is None else measurements
    inputs = core.words(given)
    if not len(inputs):
        raise SubnyqError("measurements must have at least one row")
    facts = _write(core.program, inputs, folder, model=None, core=core)
    exact = core.solver.solve(given, steps=core.steps)
    error = core.codes(run_reference(core.program, inputs).coefficients) - exact
    share = np.linalg.norm(error) / (np.linalg.norm(exact) or 1)
    return facts | {"on those": f"the codes differ from float's by {share:.3%}"}


def _write(
    program: Program, rows: Words, folder: str | PathLike[str], **context: Any
) -> dict[str, object]:
    """`rows` hold measurements, and then their codes if there is a decoder."""
    design, tests, worst = program.design, [], {}
    engine = _engine(design)
    for task in design.tasks:
        own = program.doing(task)
        inputs = np.vstack([rows[:, : design.input_words(task)], extreme_inputs(design, task)])
        tests.append(vectors(own, inputs, run_reference(own, inputs)))
        worst[task] = worst_cycles(own)
    memory_bits = design.multipliers * design.bank_words * design.coefficient.bits
    context |= {
        "program": program,
        "design": design,
        "registers": Register,
        "all_tasks": list(Task),
        "pipeline_cycles": PIPELINE_CYCLES,
        "worst": worst,
        "memory_bits": memory_bits,
        "simulated": len(rows),
        "build": BUILD,
        "run": RUN,
    }
    files = {
        name: TEMPLATES.get_template(f"verilog/{name}.j2").render(context)
        for name in ("tscar_bench.sv", "tscar_engine.md")
    }
    files |= {
        "model.hex": memory_images(program),
        "tscar_engine.v": engine,
        "vectors.txt": "".join(tests),
    }
    with ExportFolder(folder, "snq-verilog").writing() as scratch:
        for name, text in files.items():
            (scratch / name).write_text(text, encoding="utf-8", newline="\n")
    bounds = {"classify": worst[Task.LABEL][0]} if design.labels else {}
    bounds |= {WORK[task]: in_all for task, (_, in_all) in worst.items()}
    return {
        "multipliers": f"{design.multipliers} + 1",
        "coefficients": str(design.coefficient),
        "data path": str(design.data),
        "coefficient memory": f"{memory_bits:,} bits",
        **{f"cycles to {work}": f"at most {most:,}" for work, most in bounds.items()},
        "test vectors": f"{len(inputs)} windows{' for each task' * (len(tests) > 1)}",
    }


def _engine(design: Design) -> str:
    try:
        from subnyq.hardware.circuit import to_verilog
    except ModuleNotFoundError as error:
        raise SubnyqError(
            'Verilog export needs Amaranth; in the subnyq checkout, run: pip install ".[hardware]"'
        ) from error
    return to_verilog(design)

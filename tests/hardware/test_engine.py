"""The exported Verilog, in Verilator and Yosys."""

import re
import shutil
import sys
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest

import subnyq
from subnyq.errors import SubnyqError
from subnyq.evaluation import prd
from subnyq.export.verilog import export_verilog
from subnyq.hardware import Core, Host, Task, compile_model, run_reference
from subnyq.hardware.design import Matrix
from subnyq.hardware.reference import worst_cycles
from subnyq.hardware.simulation import Bench
from subnyq.hardware.stimuli import extreme_inputs, simulated_windows
from subnyq.hardware.synthesis import synthesise
from subnyq.pipeline.recipe import read_recipe
from subnyq.results.model import Card, Model
from subnyq.sparse import fista

pytestmark = pytest.mark.skipif(not find_spec("amaranth"), reason="needs the hardware extra")

SMALL = {"sensor.measurements": 16, "classifier.atoms": 7, "decoder.atoms": 32}
NARROW = {"multipliers": 3, "coefficient_bits": 12, "integer_bits": 1, "data_bits": 14}
WIDE = {"multipliers": 1, "coefficient_bits": 30, "data_bits": 44}


def need(tool):
    if not shutil.which(tool):
        pytest.skip(f"needs {tool}")


def random_model(seed, settings, classes=("AF", "non-AF")):
    """A model of any size, at no cost in training."""
    random, recipe = np.random.default_rng(seed), read_recipe("tscar").changed(settings)
    coarse, fine = recipe.classifier.atoms, recipe.decoder.atoms

    def draw(*shape):
        return (random.standard_normal(shape) / np.sqrt(shape[-1])).astype(np.float32)

    signs = random.choice(np.array([-1, 1], np.int8), (recipe.sensor.measurements, 512))
    signs[0] = 1
    weights = {
        "sensor": {"signs": signs},
        "classifier": {
            "dictionary": draw(coarse, 512),
            "coefficients": draw(len(classes), coarse),
            "intercepts": draw(len(classes)) / 10,
        },
        "decoder": {"dictionary": draw(fine, 512), "transform": draw(coarse, fine)},
    }
    return Model(recipe, classes, weights, Card())


def simulated_inputs(model, design, count):
    return Host(model, design, simulated_windows(model, count)).inputs


def build(model, folder, **options):
    need("verilator")
    export_verilog(model, folder, **options)
    return Bench(folder)


@pytest.fixture(scope="module")
def bench(tscar, tmp_path_factory):
    return build(tscar, tmp_path_factory.mktemp("engine"))


def test_the_exported_bench_passes_with_exact_cycle_counts(bench):
    to_label, in_all = bench.run().T
    assert len(to_label) == 3 * 29
    assert 0 < np.sum(in_all[:29] > to_label[:29]) < 29
    assert not to_label[29:].any()


def test_back_pressure_and_resets_in_mid_window_change_no_bit(bench):
    assert (bench.run(stall=60, resets=True) > bench.run())[:, 1].all()


def test_real_windows_give_the_references_bits(bench, tscar, real_data):
    samples = subnyq.read(real_data / "mitdb" / "201.hea").samples([0], 512)
    program = compile_model(tscar, reconstruct="all")
    inputs = Host(tscar, program.design, samples[: 40 * 512].reshape(40, 512)).inputs
    assert len(bench.compare(program, inputs, run_reference(program, inputs))) == 40


def test_another_model_of_the_same_size_loads_without_new_synthesis(bench, tscar):
    other = {"classifier.steps": 1, "decoder.steps": 64, "decoder.penalty": 0.02}
    model = random_model(1, {"classifier.atoms": tscar.recipe.classifier.atoms} | other)
    program = compile_model(model, reconstruct="all")
    inputs = np.vstack([simulated_inputs(model, program.design, 2), extreme_inputs(program.design)])
    assert len(bench.compare(program, inputs, run_reference(program, inputs))) == 7


@pytest.mark.parametrize(
    ("field", "fault"),
    [("labels", "wrong label"), ("coefficients", "wrong coefficient"), ("cycles", "wrong cycle")],
)
def test_the_bench_fails_on_one_wrong_bit(bench, tscar, field, fault):
    program = compile_model(tscar, reconstruct="all")
    inputs = simulated_inputs(tscar, program.design, 2)
    outcome = run_reference(program, inputs)
    getattr(outcome, field).flat[-1] ^= 1
    with pytest.raises(SubnyqError, match=f"window 1, .*{fault}"):
        bench.compare(program, inputs, outcome)


@pytest.mark.parametrize("options", [NARROW, WIDE], ids=["narrow", "wide"])
def test_other_sizes_and_widths_match_the_reference_even_when_sums_saturate(tmp_path, options):
    model = random_model(2, SMALL, classes=("a", "b", "c", "d", "AF"))
    bench = build(model, tmp_path, **options)
    program, random = compile_model(model, reconstruct="all", **options), np.random.default_rng(0)
    coefficient, data = program.design.coefficient, program.design.data
    # No trained model diverges as these matrices do, and so none reaches every saturation.
    wild = {
        matrix: random.integers(coefficient.lowest, coefficient.highest, words.shape)
        for matrix, words in program.matrices.items()
    }
    inputs = random.integers(data.lowest, data.highest, (30, 16)) >> np.arange(30)[:, None] % 6
    wild = replace(program, matrices=wild)
    for task, rows in (Task.CODE, inputs), (Task.DECODE, np.hstack([inputs, inputs[:, :7] >> 9])):
        outcome = run_reference(wild.doing(task), rows)
        assert len(bench.compare(wild.doing(task), rows, outcome, resets=True)) == 30
    for each in (program, wild):
        outcome = run_reference(each, inputs)
        assert len(set(outcome.labels)) > 2
        assert len(bench.compare(each, inputs, outcome, resets=True)) == 30
    assert outcome.coefficients.max() == data.highest - program.decoder.threshold


def test_a_stored_code_reconstructs_as_if_the_window_had_never_left(tscar):
    program = compile_model(tscar, reconstruct="all")
    inputs = simulated_inputs(tscar, program.design, 6)
    codes = run_reference(program.doing(Task.CODE), inputs).coefficients
    later = run_reference(program.doing(Task.DECODE), np.hstack([inputs, codes]))
    np.testing.assert_array_equal(later.coefficients, run_reference(program, inputs).coefficients)
    with pytest.raises(SubnyqError, match="DECODE takes rows of"):
        run_reference(program.doing(Task.DECODE), inputs)


def test_the_bench_reconstructs_windows_that_look_like_ecg(bench, tscar):
    lines = [line.split() for line in (bench.folder / "vectors.txt").read_text().splitlines()]
    design, windows = compile_model(tscar).design, simulated_windows(tscar, 24)
    words = [line[-design.decoder_atoms :] for line in lines if line[0] == "2"][:24]
    coefficients = np.array([[int(word, 16) for word in row] for row in words]).astype(np.int32)
    assert prd(windows, Host(tscar, design, windows).waveforms(coefficients)).mean() < 25


@pytest.mark.parametrize(("atoms", "rows", "scale"), [(40, 24, 3000), (1, 1, 1e-4)])
def test_a_core_of_any_dictionary_and_units_is_fista(tmp_path, atoms, rows, scale):
    need("verilator")
    random = np.random.default_rng(0)
    dictionary, sensing = random.normal(0, 5, (atoms, 50)), random.normal(size=(rows, 50))
    measured = random.normal(0, scale / rows**0.5, (5, rows))
    penalty = 0.1 * np.abs(measured @ sensing @ dictionary.T).max()
    core = Core(dictionary, sensing, penalty, steps=70, largest_norm=scale, multipliers=4)
    subnyq.export.to_fista_core(core, tmp_path)
    assert "label__" not in (tmp_path / "tscar_engine.v").read_text()
    bench, outcome = Bench(tmp_path), run_reference(core.program, core.words(measured))
    assert len(bench.run()) == len(bench.run(stall=30, resets=True)) == 29
    assert len(bench.compare(core.program, core.words(measured), outcome)) == 5
    exact = fista(measured, dictionary @ sensing.T, penalty, steps=70)
    assert np.linalg.norm(core.codes(outcome.coefficients) - exact) < 0.003 * np.linalg.norm(exact)
    with pytest.raises(SubnyqError, match="raise largest_norm"):
        core.words(measured * 1e4)
    with pytest.raises(SubnyqError, match="no task DECODE; use CODE"):
        core.program.doing(Task.DECODE)


def test_export_warns_of_a_model_that_only_guesses(tmp_path):
    def warning(*sensitivities):
        model = random_model(1, SMALL)
        scores = [{"count": 99, "sensitivity": each} for each in sensitivities]
        model.card.validation = {
            "windows": {"by_label": dict(zip(model.classes, scores, strict=True))}
        }
        return export_verilog(model, tmp_path).get("warning")

    assert warning(0.9, 0.8) is None
    assert "no better than guessing" in warning(0.07, 0.97)
    assert "was 52%" in (tmp_path / "tscar_engine.md").read_text("utf-8")


def test_no_input_can_take_as_many_cycles_as_the_papers_engine():
    program = compile_model(random_model(0, {}))
    assert program.matrices[Matrix.DECODER_GRAM].shape == (150, 150)
    assert (np.array(worst_cycles(program)) < [33_751, 104_531]).all()


def test_yosys_finds_no_latch_and_maps_the_banks_to_block_ram(tmp_path):
    need("yosys")
    export_verilog(random_model(2, SMALL), tmp_path, **NARROW | {"multipliers": 2})
    cells = synthesise(tmp_path)
    assert cells["MULT18X18D"] == 2 + 1
    assert cells["DP16KD"] >= 2


def test_the_verilog_holds_no_weights_and_no_file_names_a_path(tmp_path):
    exports = []
    for seed in (1, 2):
        export_verilog(random_model(seed, SMALL), tmp_path)
        exports.append({path.name: path.read_text("utf-8") for path in tmp_path.iterdir()})
    first, second = exports
    assert first["tscar_engine.v"] == second["tscar_engine.v"]
    assert first["model.hex"] != second["model.hex"]
    for trace in (".py", "/home/", str(tmp_path)):
        assert not [name for name, text in first.items() if trace in text]


def test_an_edited_bench_is_not_replaced(tmp_path):
    export_verilog(random_model(1, SMALL), tmp_path)
    (tmp_path / "tscar_bench.sv").write_text("mine")
    with pytest.raises(SubnyqError, match=r"tscar_bench\.sv: is in the way"):
        export_verilog(random_model(1, SMALL), tmp_path)
    assert (tmp_path / "tscar_bench.sv").read_text() == "mine"


def test_export_shows_what_too_few_bits_cost(tscar, tmp_path):
    def excess_prd(**options):
        text = export_verilog(tscar, tmp_path, **options)["on simulated ECG"]
        engine, exact = map(float, re.findall(r"\d+\.\d", text))
        return engine - exact

    assert abs(excess_prd()) < 1
    assert excess_prd(data_bits=12) > 50


def test_another_kind_of_model_is_refused_by_naming_the_part(ecg_af, tmp_path):
    with pytest.raises(SubnyqError, match=r"classifier is rhythm, .* finds a sparse code"):
        export_verilog(ecg_af, tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_without_amaranth_the_error_gives_the_install_command(tscar, tmp_path, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("subnyq.hardware.circuit")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "amaranth", None)
    with pytest.raises(SubnyqError, match=r'pip install "\.\[hardware\]"'):
        export_verilog(tscar, tmp_path / "out")
    assert not list(tmp_path.iterdir())

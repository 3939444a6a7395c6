import json
import shutil
import subprocess
import sys

import pytest
from support import command, write_walkers

import subnyq
from subnyq.export import toolchain
from subnyq.export.c import Library
from subnyq.results.model import Model

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from subnyq.cli import main; main()"
KILOBYTE = 1024


def test_the_command_checks_and_sizes_the_c_without_torch(cortex_m4, compile_c, tmp_path):
    arguments = "export", "ecg-af", "--to", "c", "-o", tmp_path / "c", "--set", "high=32"
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "reference on this machine and on an emulated Cortex-M4" in done.stdout
    assert done.stdout.count("bytes of flash") == 2
    assert "node->level = 1;" in (tmp_path / "c" / "snq_ecg_af_node.c").read_text()


@pytest.mark.parametrize(("name", "flash", "ram"), [("ecg-af", 12, 14), ("imu-wrist", 48, 4)])
def test_a_node_fits_its_memory_with_no_heap_floats_or_globals(
    cortex_m4, tmp_path, name, flash, ram
):
    library = Library(subnyq.load(name))
    library.write(tmp_path)
    size = toolchain.measure_size(tmp_path, library.name, "node", library.parts["node"], arm=True)
    assert size.flash <= flash * KILOBYTE
    assert size.state + size.stack <= ram * KILOBYTE

    flags = *toolchain.STRICT, *toolchain.CORTEX_M4, "-Werror", "-nostdlib", "-r", *library.flags
    toolchain.run([f"{toolchain.ARM}gcc", *flags, *library.sources, "-o", "all.o"], tmp_path)
    table = toolchain.run([f"{toolchain.ARM}nm", "all.o"], tmp_path)
    symbols = [line.split()[-2:] for line in table.splitlines()]
    assert {kind for kind, _ in symbols} <= set("TtRrU")  # code, constants, and imports
    imports = {symbol for kind, symbol in symbols if kind == "U"}
    assert imports <= {"memcpy", "memmove", "memset", "__aeabi_ldivmod", "__aeabi_uldivmod"}


def test_models_with_awkward_names_link_into_one_program(imu_activity, ecg_af, compile_c, tmp_path):
    labels = ['say "hi"\\', "??/ */ %s\n", "läuft", "l uft", "1st", "Unreadable", "Node"]
    recipe = imu_activity.recipe.changed({"name": '3 "arms" */ ü'})
    awkward = Model(recipe, labels, imu_activity.weights, imu_activity.card)
    libraries = [Library(awkward), Library(imu_activity, "wrist"), Library(ecg_af)]
    for library in libraries:
        library.write(tmp_path)
    names = [library.name for library in libraries]
    lines = [f'#include "{name}.h"' for name in names] + ["#include <stdio.h>", "int main(void) {"]
    for name in names:
        lines += [f"static {name}_test_t {name}; if ({name}_self_test(&{name})) return 1;"]
    lines += [f'printf("%s|", {names[0]}_label_name({at}));' for at in range(len(labels))]
    lines += [f'printf("%s", {names[0].upper()}_MODEL); }}']
    (tmp_path / "all.c").write_text("\n".join(lines) + "\n")
    sources = [each for library in libraries for each in (*library.flags, *library.sources)]
    output = toolchain.run([compile_c(tmp_path, "all.c", *sources)], tmp_path)
    assert output.split("|") == [*labels, recipe.name]


def test_cmake_builds_an_example_that_passes_its_self_test(imu_activity, compile_c, tmp_path):
    if not shutil.which("cmake"):
        pytest.skip("install cmake")
    Library(imu_activity).write(tmp_path)
    strict = " ".join([*toolchain.STRICT, "-Werror"])
    toolchain.run(["cmake", "-B", "build", f"-DCMAKE_C_FLAGS={strict}"], tmp_path)
    toolchain.run(["cmake", "--build", "build"], tmp_path)
    output = toolchain.run([tmp_path / "build" / "snq_imu_activity_example"], tmp_path)
    assert "the self-test passed" in output
    assert "window 4: " in output


def test_c_that_fails_its_check_leaves_no_folder(imu_activity, compile_c, tmp_path, monkeypatch):
    monkeypatch.setattr("subnyq.integer.layers.rescale", lambda sums, by: sums * by >> 32)
    with pytest.raises(subnyq.SubnyqError, match="the self-test failed at step"):
        subnyq.export.to_c(imu_activity, tmp_path / "c")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def unchecked(monkeypatch):
    monkeypatch.setattr(toolchain, "self_test", lambda *_: "")
    monkeypatch.setattr(toolchain, "describe_size", lambda *_: "")


@pytest.mark.parametrize("exported_before", [False, True])
@pytest.mark.parametrize(
    ("writer", "example", "needed"),
    [("to_c", "main.c", "snq_imu_activity_node.c"), ("to_onnx", "run.py", "classifier.onnx")],
)
def test_an_export_never_replaces_what_the_user_wrote_or_edited(
    imu_activity, unchecked, tmp_path, writer, example, needed, exported_before
):
    write = getattr(subnyq.export, writer)
    if exported_before:
        assert write(imu_activity, tmp_path) == write(imu_activity, tmp_path)
    for name in (example, "decoder.onnx"):
        (tmp_path / name).write_text("mine")
    for _ in range(2):
        assert write(imu_activity, tmp_path)["left as they were"] == [example]
    (tmp_path / needed).write_text("mine")
    with pytest.raises(subnyq.SubnyqError, match=f"{needed}: is in the way"):
        write(imu_activity, tmp_path)
    assert {(tmp_path / name).read_text() for name in (example, needed, "decoder.onnx")} == {"mine"}


def test_an_export_replaces_all_of_an_earlier_one_whatever_its_line_ends(
    imu_activity, ecg_af, tmp_path
):
    subnyq.export.to_onnx(ecg_af, tmp_path)
    description = tmp_path / "model.json"
    description.write_text(description.read_text(), newline="\r\n")
    subnyq.export.to_onnx(imu_activity, tmp_path)
    assert json.loads(description.read_text())["name"] == "imu-activity"
    assert not (tmp_path / "decoder.onnx").exists()


def test_a_zephyr_folder_with_anything_of_the_users_stays(
    imu_activity, imu_wrist, unchecked, tmp_path
):
    for model in (imu_activity, imu_wrist):
        assert "left as they were" not in subnyq.export.to_c(model, tmp_path, name="mine")
    (tmp_path / "zephyr" / "prj.conf").write_text("mine")
    assert subnyq.export.to_c(imu_activity, tmp_path, name="mine")["left as they were"] == [
        "zephyr"
    ]
    assert len(list((tmp_path / "zephyr").iterdir())) == 4


def test_two_libraries_share_a_folder(imu_activity, unchecked, tmp_path):
    for name in ("wrist", "ankle", "wrist", "ankle"):
        subnyq.export.to_c(imu_activity, tmp_path, name=name)
    assert len(list(tmp_path.glob("snq_wrist*"))) == len(list(tmp_path.glob("snq_ankle*"))) > 0
    assert "snq_wrist.h" in (tmp_path / "main.c").read_text()


MISUSE = """
#include <assert.h>
#include "snq_ecg_af.h"
#include "snq_imu_activity.h"

#define SET_GOAL(goal, amount) snq_imu_activity_node_set_goal( \\
    &activity, SNQ_IMU_ACTIVITY_##goal, SNQ_IMU_ACTIVITY_MILLIONTHS(amount))

static bool sent(void *count, const uint8_t *packet, size_t size)
{
    return (void)packet, (void)size, ++*(int *)count;
}

int main(void)
{
    static snq_ecg_af_node_t node;
    static snq_ecg_af_classifier_t alone;
    static snq_imu_activity_node_t activity;
    static const int32_t readings[30 * SNQ_ECG_AF_WINDOW], gain = SNQ_ECG_AF_GAIN(4.75, 1);
    int frames = 0, windows = 0;
    assert(gain == 19 << 22 && SNQ_ECG_AF_GAIN(3, 8) == 3 << 21 && SNQ_ECG_AF_GAIN(-1, 1) == 0);
    assert(SNQ_ECG_AF_GAIN(127, 1) == 127 << 24 && SNQ_ECG_AF_GAIN(128, 1) == 0);

    snq_ecg_af_setup_t setup = {.gain = gain, .context = &frames};
    assert(!snq_ecg_af_node_start(&node, &setup));
    setup.gain = SNQ_ECG_AF_GAIN(3300000, 4096), setup.send = sent;
    assert(!snq_ecg_af_node_start(&node, &setup) && snq_ecg_af_node_flush(&node));
    snq_ecg_af_node_push(&node, readings, sizeof readings / sizeof *readings);
    snq_ecg_af_node_finish(&node);
    snq_ecg_af_node_receive(&node, (const uint8_t *)"?", 1);
    assert(frames == 0);
    setup.gain = gain;
    assert(snq_ecg_af_node_start(&node, &setup) && frames == 1);

    assert(!snq_ecg_af_classifier_start(&alone, gain, SNQ_ECG_AF_LEVELS, NULL, NULL));
    snq_ecg_af_classifier_push(&alone, readings, sizeof readings / sizeof *readings);
    snq_ecg_af_classifier_finish(&alone);

    assert(!snq_imu_activity_node_start(&activity, 0x1));
    for (int32_t at = 0; windows < 3; at++) {
        int32_t sample[SNQ_IMU_ACTIVITY_CHANNELS] = {at, 1000};
        snq_imu_activity_decision_t decision;
        assert(snq_imu_activity_node_next_read(&activity).tick < SNQ_IMU_ACTIVITY_WINDOW);
        if (snq_imu_activity_node_push(&activity, sample, &decision)) {
            assert(decision.label == SNQ_IMU_ACTIVITY_LABEL_UNREADABLE);
            windows++;
        }
    }

    const int32_t sample[SNQ_IMU_ACTIVITY_CHANNELS] = {0};
    snq_imu_activity_decision_t decision;
    assert(snq_imu_activity_node_start(&activity, SNQ_IMU_ACTIVITY_ALL_CHANNELS));
    assert(!SET_GOAL(BUDGET_UW, 1) && !SET_GOAL(BUDGET_SHARE, 0) && !SET_GOAL(GIVE_UP, -1));
    assert(SET_GOAL(BUDGET_UW, 1e12));
    const snq_imu_activity_level_t *level = snq_imu_activity_node_level(&activity);
    assert(level != snq_imu_activity_levels);
    snq_imu_activity_node_push(&activity, sample, &decision);
    assert(SET_GOAL(BUDGET_SHARE, 0.024) && snq_imu_activity_node_level(&activity) == level);
    while (!snq_imu_activity_node_push(&activity, sample, &decision))
        continue;
    assert(snq_imu_activity_node_level(&activity) == snq_imu_activity_levels);
    return 0;
}
"""


def test_gains_never_wrap_and_a_refused_start_leaves_a_harmless_node(
    imu_activity, ecg_af, compile_c, tmp_path
):
    sources = []
    for library in map(Library, (imu_activity, ecg_af)):
        library.write(tmp_path)
        sources += library.flags + library.sources
    (tmp_path / "misuse.c").write_text(MISUSE)
    toolchain.run([compile_c(tmp_path, "misuse.c", *sources)], tmp_path)


@pytest.mark.parametrize("compiler", ["no-such-compiler", '"cc'])
def test_a_compiler_that_was_asked_for_is_never_passed_over(monkeypatch, compiler):
    monkeypatch.setenv("CC", compiler)
    with pytest.raises(subnyq.SubnyqError, match=f"CC={compiler}: no such compiler"):
        toolchain.host_compiler()


def test_a_program_for_another_machine_or_one_that_hangs_fails_the_check(tmp_path, monkeypatch):
    (tmp_path / "foreign").touch(0o755)
    with pytest.raises(subnyq.SubnyqError, match="foreign: cannot be run"):
        toolchain.run([tmp_path / "foreign"], tmp_path)
    monkeypatch.setattr(toolchain, "TIME_LIMIT_S", 0.01)
    with pytest.raises(subnyq.SubnyqError, match="still running"):
        toolchain.run([sys.executable, "-c", "import time; time.sleep(9)"], tmp_path)


def test_without_a_compiler_the_c_is_written_and_said_to_be_unchecked(
    imu_activity, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    facts = subnyq.export.to_c(imu_activity, tmp_path / "c")
    assert facts["self-test"].startswith("not run")
    assert (tmp_path / "c" / facts["header"]).is_file()


def test_training_stores_the_int8_score_that_export_prints(tmp_path):
    pytest.importorskip("torch")
    manifest = write_walkers(tmp_path, "acc_x (g),acc_y (g),acc_z (g)", [0, 1, 2])
    sizes = {"classifier.updates": 40, "classifier.width": 10, "classifier.memory": 3}
    model = subnyq.train("imu-activity", manifest, settings=sizes)
    scores = model.card.validation
    assert scores["int8"]["windows"]["count"] == scores["windows"]["count"]
    facts = subnyq.export.to_c(model, tmp_path / "c")
    assert f"accuracy {scores['int8']['windows']['accuracy']:.1%}" in facts["int8 validation"]


def test_a_model_that_cannot_be_exported_is_told_the_part(tscar, tmp_path):
    with pytest.raises(subnyq.SubnyqError, match="dictionary classifier"):
        subnyq.export.to_onnx(tscar, tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_hardware_settings_are_refused_for_other_targets(tmp_path):
    done = command("export", "ecg-af", "--to", "c", "-o", tmp_path, "--set", "hardware.lanes=4")
    assert done.returncode == 2
    assert "hardware.lanes: is for --to verilog" in done.stderr


@pytest.mark.parametrize("name", ["ecg-af", "imu-activity"])
def test_onnx_runs_on_its_runtime_alone(tmp_path, name):
    model = subnyq.load(name)
    networks = subnyq.export.to_onnx(model, tmp_path)["networks"]
    alone = "import runpy, sys; sys.modules['subnyq'] = None; runpy.run_path('run.py')"
    output = toolchain.run([sys.executable, "-c", alone], tmp_path)
    assert all(text in output for text in (*networks, *model.classes))
    facts = json.loads((tmp_path / "model.json").read_text())
    assert [each["name"] for each in facts["levels"]] == model.describe()["levels"]


def test_more_kept_windows_than_any_board_holds_are_refused_at_once(ecg_af, tmp_path):
    with pytest.raises(subnyq.SubnyqError, match="bytes of RAM"):
        subnyq.export.to_c(ecg_af.changed({"link.keep": 65_535}), tmp_path)

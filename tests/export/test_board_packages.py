"""What PlatformIO, Zephyr and a plain list of files would build. Neither tool itself runs here."""

import json
import shutil

import pytest

from subnyq.export import toolchain
from subnyq.export.c import Library

ZEPHYR = """
cmake_minimum_required(VERSION 3.13)
project(board C)
macro(zephyr_include_directories)
  target_include_directories(app PRIVATE ${ARGN})
endmacro()
macro(zephyr_compile_definitions_ifdef option)
  if(${option})
    target_compile_definitions(app PRIVATE ${ARGN})
    add_compile_definitions(${ARGN})
  endif()
endmacro()
macro(zephyr_library_named name)
  set(library ${name})
  add_library(${name} STATIC)
  set_property(TARGET app APPEND PROPERTY LINK_LIBRARIES ${name})
endmacro()
macro(zephyr_library_sources)
  target_sources(${library} PRIVATE ${ARGN})
endmacro()
macro(zephyr_library_sources_ifdef option)
  if(${option})
    zephyr_library_sources(${ARGN})
  endif()
endmacro()
add_executable(app main.c)
add_subdirectory(../module/zephyr module)
"""


@pytest.fixture(scope="module")
def module(ecg_af, tmp_path_factory):
    folder = tmp_path_factory.mktemp("workspace") / "module"
    folder.mkdir()
    Library(ecg_af).write(folder)
    return folder


def test_the_ecg_node_is_small_with_every_file_linked_whole(module, cortex_m4, tmp_path):
    sources = [each for each in module.glob("snq_*.c") if "self_test" not in each.name]
    flags = *toolchain.STRICT, *toolchain.CORTEX_M4, "-Werror", "-nostartfiles", "-Wl,-e,0"
    toolchain.run([f"{toolchain.ARM}gcc", *flags, *sources, "-o", "node"], tmp_path)
    assert int(toolchain.run([f"{toolchain.ARM}size", "node"], tmp_path).split()[6]) < 14_000


def test_the_linker_says_how_to_get_the_classifier(module, compile_c, tmp_path, capfd):
    call = "int main(void) { return snq_ecg_af_classifier_start(0, 0, 0, 0, 0); }"
    (tmp_path / "alone.c").write_text(f'#include "snq_ecg_af.h"\n{call}\n')
    with pytest.raises(Exception, match="non-zero exit"):
        compile_c(tmp_path, f"-I{module}", "alone.c", module / "snq_ecg_af_classifier.c")
    assert "define_SNQ_ECG_AF_CLASSIFIER" in capfd.readouterr().err


def test_platformio_is_given_the_library_without_the_examples(module, compile_c):
    manifest = json.loads((module / "library.json").read_text())
    nothing, *kept = manifest["build"]["srcFilter"]
    sources = [each.removeprefix("+<").removesuffix(">") for each in kept]
    assert (nothing, manifest["headers"]) == ("-<*>", "snq_ecg_af.h")
    assert "the self-test passed" in toolchain.run([compile_c(module, "main.c", *sources)], module)


def test_the_zephyr_module_builds_with_stand_ins_for_zephyrs_commands(module, compile_c):
    if not shutil.which("cmake"):
        pytest.skip("install cmake")
    app, kconfig = module.with_name("app"), (module / "zephyr" / "Kconfig").read_text()
    app.mkdir()
    (app / "CMakeLists.txt").write_text(ZEPHYR)
    shutil.copy(module / "main.c", app)
    options = [line.split()[1] for line in kconfig.splitlines() if line.startswith("config ")]
    toolchain.run(["cmake", "-B", "build", *(f"-DCONFIG_{each}=y" for each in options)], app)
    toolchain.run(["cmake", "--build", "build"], app)
    output = toolchain.run([app / "build" / "app"], app)
    assert "the self-test passed" in output
    assert "window 9: " in output  # from the classifier

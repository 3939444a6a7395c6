import numpy as np
import pytest
from c_nodes import millivolts, readings
from radio import Radio
from support import hostile_counts

import subnyq
from subnyq.integer.scripts import node_script
from subnyq.pipeline.recipe import read_recipe
from subnyq.results.model import Model


def test_a_model_without_an_integer_classifier_exports_its_node(tscar, tmp_path):
    facts = subnyq.export.to_c(tscar, tmp_path)
    if facts["self-test"].startswith("not run"):
        pytest.skip("install a C compiler")
    assert facts["self-test"].startswith("identical")
    assert "gateway" in facts["classifier"]
    assert not list(tmp_path.glob("*network*"))


def test_the_c_node_and_the_python_one_send_alike_on_a_bad_radio(tscar, c_node):
    samples = millivolts(readings(120))
    radios = [Radio(5, loss=0.1) for _ in "CP"]
    result = radios[0].run_sessions(tscar, [(c_node(tscar), samples)])
    radios[1].run(tscar, samples, boot=1)
    assert radios[0].heard[:-8] == radios[1].heard[: len(radios[0].heard) - 8]
    assert result.summary["frames"]["recovered"] > 1


@pytest.mark.parametrize(("window", "rows", "fineness"), [(1024, 9, 1), (37, 37, 64), (100, 2, 7)])
def test_any_size_and_any_samples_give_the_references_bytes(
    first_difference, window, rows, fineness
):
    sizes = {"signal.window": window, "sensor.measurements": rows, "sensor.fineness": fineness}
    signs = np.random.default_rng(0).choice(np.int8([-1, 1]), (rows, window))
    signs[0] = 1
    model = Model(
        read_recipe("tscar").changed(sizes), ["AF", "non-AF"], {"sensor": {"signs": signs}}
    )
    # Samples that follow a row's signs at full scale give the largest sum.
    counts = np.concatenate([hostile_counts(window, 40), signs[1] * np.int64(2**21 - 1)])
    assert first_difference(model, node_script(model, counts, lambda _: b"")) == 0

"""What a plug-in's author and user are told when something is amiss."""

import numpy as np
import pytest
import toy_plugin
from support import ecg, recording
from toy_plugin import KINDS, RECIPE, Spikes, SpikesSettings, installed

import subnyq
from subnyq import SubnyqError
from subnyq.pipeline.recipe import parse_recipe, read_recipe
from subnyq.pipeline.stages import (
    Decisions,
    Outputs,
    ProjectionSensor,
    SamplingSensor,
    Signal,
)

SIGNAL = Signal(rate_hz=256, window=64, channels={"ECG": "mV"})


@pytest.fixture
def toy(tmp_path):
    with installed(tmp_path, toy=KINDS):
        yield parse_recipe(RECIPE, "toy")


def assert_shipped_models_work():
    assert subnyq.load("ecg-af").run(recording(ecg(30)), reconstruct="none").verdict == "non-AF"


def test_a_model_whose_plug_in_is_absent_says_so(tmp_path):
    with installed(tmp_path, toy=KINDS):
        subnyq.Model(parse_recipe(RECIPE, "toy"), ["AF", "non-AF"], {}).save(tmp_path / "a.model")
    with pytest.raises(SubnyqError, match=r"a\.model: .*kind 'all' is installed; install the pa"):
        subnyq.load(tmp_path / "a.model")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import not_there", "No module named 'not_there'.*reinstall faulty"),
        ("def (", "SyntaxError.*reinstall faulty"),
        ("raise RuntimeError('no\\nlicence')", r"\(RuntimeError: no licence\)"),
        ("raise SystemExit('stop')", "SystemExit: stop"),
        ("", "has no attribute 'Settings'"),
        ("Settings = 3", "faulty gives .* must name a subclass of SensorSettings"),
        ("from toy_plugin import CopySettings as Settings", "subclass of SensorSettings"),
        ("from toy_plugin import SensorSettings as Settings", "that has a build method"),
    ],
)
def test_a_broken_plug_in_is_named_and_stops_nothing_else(tmp_path, source, message):
    (tmp_path / f"{tmp_path.name}.py").write_text(source)
    with installed(tmp_path, faulty={"sensors": {"odd": f"{tmp_path.name}:Settings"}}):
        with pytest.raises(SubnyqError, match=message):
            read_recipe("tscar").changed({"sensor.kind": "odd"})
        with pytest.raises(SubnyqError, match=r"set sensor\.kind to bernoulli$"):
            read_recipe("tscar").changed({"sensor.kind": "nested-sums"})
        assert_shipped_models_work()


def test_two_plug_ins_with_one_kind_are_both_named(tmp_path):
    with (
        installed(tmp_path, first=KINDS, second={"sensors": {"all": "other:Settings"}}),
        pytest.raises(SubnyqError, match="first and second each have a sensor of kind 'all'; unin"),
    ):
        parse_recipe(RECIPE, "toy")


def test_a_plug_in_cant_take_a_built_in_kind(tmp_path):
    with (
        installed(tmp_path, rival={"classifiers": {"rhythm": "other:Settings"}}),
        pytest.warns(UserWarning, match="rival and subnyq each have .* subnyq's is used"),
    ):
        assert_shipped_models_work()


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("c", "the all sensor .* can't become C; train with a sensor of kind .*nested-sums"),
        ("onnx", "the spikes classifier .* no ONNX"),
        ("verilog", "its classifier is spikes, and the engine needs"),
    ],
)
def test_an_export_that_a_kind_lacks_is_refused(toy, tmp_path, target, message):
    with pytest.raises(SubnyqError, match=message):
        getattr(subnyq.export, f"to_{target}")(subnyq.Model(toy, "ab", {}), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_missing_capability_is_named_with_the_kinds_that_have_it(toy):
    with pytest.raises(SubnyqError) as caught:
        toy.changed({"sensor.kind": "nested-sums"})
    assert str(caught.value) == (
        "--set: the spikes classifier needs a sensor that reads some samples and skips the rest, "
        "unlike nested-sums; set sensor.kind to all or bursts or mask"
    )


def test_a_capability_that_nobody_has_is_named_by_its_class(toy, monkeypatch):
    class Stereo(SamplingSensor):
        pass

    monkeypatch.setattr(SpikesSettings, "needs", {"sensor": Stereo})
    with pytest.raises(SubnyqError, match="sensor that is a Stereo, unlike all; none is installed"):
        toy.changed({})


def test_only_the_return_type_of_build_must_be_known(toy, monkeypatch):
    build = toy_plugin.AllSettings.build
    monkeypatch.setattr(build, "__annotations__", {"signal": "Unknown", "return": "SamplingSensor"})
    toy.changed({})
    monkeypatch.setattr(build, "__annotations__", {})
    with pytest.raises(SubnyqError, match=r"annotate AllSettings\.build with the class"):
        toy.changed({})


def test_a_module_that_fit_lacks_is_named_before_any_data_is_read(toy, monkeypatch):
    monkeypatch.setattr(SpikesSettings, "trains_with", ("not_there",))
    with pytest.raises(SubnyqError, match=r"spikes classifier needs not_there; install it$"):
        subnyq.train(toy, "no-such-data")


@pytest.mark.parametrize(
    ("learned", "message"),
    [
        (None, r"must return \{stage: \{name: array\}\}"),
        ({"coefficients": np.ones(2)}, "must return"),
        ({"classifier": {"estimator": object()}}, "gave estimator as object, and a model holds no"),
        ({"classifier": {"trees": np.array([None])}}, "holds no Python objects"),
        ({"classifier": {"a/b": np.ones(2)}}, "use no slash"),
    ],
)
def test_weights_that_are_not_plain_are_refused(toy, patients, monkeypatch, learned, message):
    monkeypatch.setattr(SpikesSettings, "fit", lambda self, job: learned, raising=False)
    with pytest.raises(SubnyqError, match=f"the spikes classifier's fit .*{message}"):
        subnyq.train(toy, patients)


EVEN = np.full((7, 2), 0.5)
CHOOSE = "subnyq.methods.fixed.controller.FixedController.choose"


@pytest.mark.parametrize(
    ("decisions", "message"),
    [
        (EVEN, r"gave ndarray; return Decisions"),
        (Decisions(np.ones((12, 2))), r"probabilities of shape \(12, 2\) .* give \(7, 2\)"),
        (Decisions(EVEN, np.ones((7, 4))), "codes of shape"),
        (Decisions(EVEN, None, Outputs({"other": np.ones(7)})), "other; declare it in columns"),
        (Decisions(EVEN, None, Outputs({"median_v": np.ones(3)})), "median_v of shape"),
        (Decisions(EVEN, None, Outputs({}, {"beats": {"at_s": []}})), "table beats with at_s"),
    ],
)
def test_a_classifier_is_held_to_its_protocol(toy, patients, monkeypatch, decisions, message):
    monkeypatch.setattr(Spikes, "classify", lambda *_: decisions)
    with pytest.raises(SubnyqError, match=f"the spikes classifier .*{message}"):
        subnyq.train(toy, patients)


@pytest.mark.parametrize(
    ("target", "stand_in", "message"),
    [
        ("toy_plugin.Copy.decode", lambda *_: np.ones((7, 9)), "copy decoder gave waveforms of"),
        ("toy_plugin.Copy.columns", {}, "copy decoder gave the column peak_mv; declare it"),
        (CHOOSE, lambda *_: 32, "fixed controller chose 32; return a level's position"),
        (CHOOSE, lambda *given: int(given[-1].argmax() * 0), "fails after a gap"),
        (CHOOSE, lambda _, state, *__: len(state.setdefault("seen", [])), "keeps seen as list"),
    ],
)
def test_decoders_and_controllers_are_held_to_theirs(
    toy, patients, monkeypatch, target, stand_in, message
):
    monkeypatch.setattr(target, stand_in)
    with pytest.raises(SubnyqError, match=message):
        subnyq.train(toy, patients)


def test_examples_are_what_the_classifier_is_later_given(toy, patients, monkeypatch):
    found = {}

    def fit(self, job):
        classifier = Spikes(job.recipe.signal)

        def medians(measurements):
            return classifier.classify(measurements).outputs.columns["median_v"]

        found["examples"] = job.examples(medians, past=2, future=3, held_out=True)
        found["samples"] = job.validation[0].samples
        with pytest.raises(SubnyqError, match="features gave 182 rows for 187 windows"):
            job.examples(medians)
        return {}

    monkeypatch.setattr(SpikesSettings, "fit", fit, raising=False)
    windows = subnyq.train(toy, patients).run(recording(found["samples"], 50)).windows
    medians, labels = found["examples"]
    np.testing.assert_array_equal(medians.astype(np.float32), windows.median_v[:-1])
    np.testing.assert_array_equal(labels, [1] * 94 + [0] * 93)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_any_real_matrix_is_a_sensor(scale):
    matrix = np.random.default_rng(0).normal(0, scale, (20, 64))
    sensor, windows = ProjectionSensor(SIGNAL, matrix), ecg(30).reshape(-1, 64) + 3
    np.testing.assert_allclose(
        sensor.matrix[1:], matrix / np.abs(matrix).max(axis=1, keepdims=True), atol=5e-4
    )
    measurements = sensor.measure(windows[..., None], 0)
    rows, means = sensor.centre(measurements)
    exact = (windows - windows.mean(axis=1, keepdims=True)) @ sensor.matrix.T
    np.testing.assert_allclose(means, windows.mean(axis=1), atol=2e-3)
    assert np.linalg.norm(rows - exact) < 0.02 * np.linalg.norm(exact)
    np.testing.assert_array_equal(
        sensor.measure(windows[5:6, :, None], 0).values, measurements.values[5:6]
    )


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.ones((64, 8)), "is 64 × 8; give it 64 columns"),
        (np.ones((65, 64)), "at most as many rows"),
        (np.zeros((2, 64)), "not all zero"),
        (np.full((2, 64), np.nan), "finite"),
        (np.full((2, 64), 1j), "real"),
    ],
)
def test_a_matrix_that_cant_be_a_sensor_is_refused(matrix, message):
    with pytest.raises(SubnyqError, match=message):
        ProjectionSensor(SIGNAL, matrix)

import pytest

from subnyq import SubnyqError
from subnyq.pipeline.recipe import PACKAGE, read_recipe

TSCAR = (PACKAGE / "recipes" / "tscar.toml").read_text()


def test_tscar_has_the_papers_settings():
    recipe = read_recipe("tscar")
    assert (recipe.signal.window, recipe.signal.rate_hz, recipe.sensor.measurements) == (
        512,
        512,
        128,
    )
    stages = recipe.classifier, recipe.decoder
    assert [(stage.atoms, stage.penalty, stage.steps) for stage in stages] == [
        (100, 0.1, 25),
        (150, 0.005, 25),
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("atoms = 100", "atom = 100", r"unknown recipe key classifier\.atom; did you mean atoms"),
        ("[decoder]", "[decoders]", "unknown recipe key decoders; did you mean decoder"),
        ("rate_hz = 512", "rate = 512", r"unknown recipe key signal\.rate;"),
        ("atoms = 150", "atoms = -1", r"decoder\.atoms = -1: .*greater than or equal to 2"),
        ('kind = "fixed"', 'kind = "magic"', "controller: .*'magic'.*'fixed'"),
        ('kind = "fixed"', 'kind = "doubt"', r"controller\.low = 16 is not one of the levels 128"),
        ("window = 512", "", r"needs the key signal\.window"),
        ("window = 512", "window = ", "not TOML in UTF-8.*line 5"),
    ],
)
def test_a_faulty_recipe_is_named_with_its_key(tmp_path, old, new, message):
    (tmp_path / "mine.toml").write_text(TSCAR.replace(old, new))
    with pytest.raises(SubnyqError, match=rf"mine\.toml: .*{message}"):
        read_recipe(tmp_path / "mine.toml")


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("sensor.levels", [32, 64, 128], r"controller\.low = 16 is not one of"),
        ("link.keep", 16, "must be 27 or more"),
    ],
)
def test_settings_that_would_fail_after_training_fail_before_it(key, value, message):
    with pytest.raises(SubnyqError, match=message):
        read_recipe("ecg-af").changed({key: value})


def test_a_recipe_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "tscar.toml").write_text(TSCAR, encoding="utf-8-sig", newline="\r\n")
    assert read_recipe(tmp_path / "tscar.toml") == read_recipe("tscar")


def test_setting_a_kind_drops_the_old_kinds_keys():
    recipe = read_recipe("ecg-af").changed({"decoder.windows": 50, "decoder.kind": "linear"})
    assert (recipe.decoder.kind, recipe.decoder.windows) == ("linear", 50)
    assert recipe.decoder.coarse_below == 64

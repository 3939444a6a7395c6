from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest
from filelock import FileLock

from subnyq.errors import SubnyqError
from subnyq.io import atomic_file, atomic_folder
from subnyq.io.files import batch_lock, contested_folder

NAMES = {"a", "b"}


def contents(folder):
    return {each.name: each.read_text() for each in folder.iterdir()}


def publish(folder, *, fail=None, **files):
    with atomic_folder(folder, NAMES) as scratch:
        for name, text in files.items():
            (scratch / name).write_text(text)
        if fail:
            raise fail


def test_a_file_is_replaced_only_when_the_new_one_is_whole(tmp_path):
    (tmp_path / "a").write_text("old")
    with atomic_file(tmp_path / "a") as scratch:
        scratch.write_text("new")
        assert (tmp_path / "a").read_text() == "old"
    assert contents(tmp_path) == {"a": "new"}


def test_a_file_cannot_take_the_place_of_a_folder(tmp_path):
    with pytest.raises(SubnyqError, match="is a folder"), atomic_file(tmp_path):
        pass


def test_outputs_have_the_permissions_of_any_new_file_or_folder(tmp_path):
    (tmp_path / "plain").mkdir()
    (tmp_path / "plain" / "a").touch()
    publish(tmp_path / "out")
    with atomic_file(tmp_path / "out" / "a") as scratch:
        scratch.touch()
    for name in ("", "a"):
        assert len({(tmp_path / each / name).stat().st_mode for each in ("plain", "out")}) == 1


def test_an_interruption_leaves_nothing_not_even_the_parent_folders(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        publish(tmp_path / "deep" / "down" / "out", a="new", fail=KeyboardInterrupt)
    assert contents(tmp_path) == {}


def test_a_full_disk_is_explained_and_the_earlier_result_stays(tmp_path):
    publish(tmp_path, a="old")
    with pytest.raises(SubnyqError, match="No space left"):
        publish(tmp_path, a="new", fail=OSError(28, "No space left on device"))
    assert contents(tmp_path) == {"a": "old"}


def test_a_new_result_replaces_all_of_the_old_one_and_nothing_else(tmp_path):
    publish(tmp_path, a="old", b="old")
    (tmp_path / "notes").write_text("mine")
    publish(tmp_path, a="new")
    assert contents(tmp_path) == {"a": "new", "notes": "mine"}


def test_what_is_not_ours_is_never_overwritten(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(SubnyqError, match="in the way"):
        publish(tmp_path, a="new", notes="ours")
    with pytest.raises(SubnyqError, match="is a file"):
        publish(tmp_path / "notes", a="new")
    assert contents(tmp_path) == {"notes": "mine"}


def test_a_writer_that_waited_makes_the_folder_that_the_first_took_away(tmp_path):
    folder, waiting = tmp_path / "deep" / "out", Event()

    def second():
        with batch_lock(folder, waiting.set):
            publish(folder, a="new")

    with ThreadPoolExecutor() as pool, batch_lock(folder, pytest.fail):
        outcome = pool.submit(second)
        assert waiting.wait(300)
    outcome.result()
    assert contents(folder) == {"a": "new"}


def test_a_writer_that_loses_the_race_for_a_new_folder_replaces_it_under_lock(
    tmp_path, monkeypatch
):
    folder, rename = tmp_path / "out", Path.rename

    def overtaken(source, destination):
        monkeypatch.undo()
        publish(folder, a="first", b="first")
        return rename(source, destination)

    def names():
        (lock,) = folder.glob("*.lock")
        with pytest.raises(TimeoutError):
            FileLock(lock).acquire(timeout=0)
        return NAMES

    with contested_folder(folder, names, in_batch=False) as scratch:
        (scratch / "a").write_text("second")
        monkeypatch.setattr(Path, "rename", overtaken)
    assert contents(folder) == {"a": "second"}


def test_a_failure_while_exchanging_files_puts_the_old_ones_back(tmp_path, monkeypatch):
    publish(tmp_path, a="old", b="old")
    rename = Path.rename

    def failing(source, destination):
        if (source.name, source.read_text()) == ("b", "new"):
            raise OSError(5, "Input/output error")
        return rename(source, destination)

    monkeypatch.setattr(Path, "rename", failing)
    with pytest.raises(SubnyqError):
        publish(tmp_path, a="new", b="new")
    assert contents(tmp_path) == {"a": "old", "b": "old"}

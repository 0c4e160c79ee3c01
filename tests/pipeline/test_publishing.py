"""An output and its images are published together, and what Windows adds to that."""

import ntpath
import pickle
import sys
import threading
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import pytest

import crackgis
from crackgis import files
from crackgis.errors import file_errors_explained
from crackgis.pipeline import drafts
from crackgis.pipeline.drafts import drafts_for, publish_together, take_back

on_windows = pytest.mark.skipif(sys.platform != "win32", reason="only Windows keeps an open file from being replaced")
OLD = {"o.gpkg": "old", "o.F2.tif": "old", "o.F3.tif": "old"}
NEW = dict.fromkeys((*OLD, "o.F4.tif"), "new")
MOVES = 7  # of the output twice, of two images twice, and of the third once


class Killed(BaseException):
    pass


@pytest.fixture
def output(tmp_path):
    for name, text in OLD.items():
        (tmp_path / name).write_text(text)
    return tmp_path / "o.gpkg"


def contents(folder):
    return {path.name: path.is_file() and path.read_text() for path in folder.iterdir()}


def publish_new(output):
    with drafts_for(output) as folder:
        for name, text in NEW.items():
            (folder / name).write_text(text)
        publish_together(folder / "o.gpkg", output, sorted(folder.glob("*.tif")))


def failing_at(number, error, then_works):
    moves = []

    def move(source, target):
        moves.append(source)
        if len(moves) - 1 == number or (len(moves) > number and not then_works):
            raise error
        files.move(source, target)

    return move


@pytest.mark.parametrize("number", range(MOVES + 1))
def test_a_failure_at_any_step_leaves_all_the_old_files(output, monkeypatch, number):
    monkeypatch.setattr(drafts, "move", failing_at(number, OSError(), then_works=True))
    with suppress(OSError):
        publish_new(output)
    assert contents(output.parent) == (OLD if number < MOVES else NEW)


@pytest.mark.parametrize("number", range(1, MOVES))
def test_the_next_run_takes_back_what_a_killed_one_had_published(output, monkeypatch, number):
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(drafts, "move", failing_at(number, Killed(), then_works=False))
        patch.setattr(drafts, "_discard", lambda folder: None)
        publish_new(output)
    assert output.read_text() == "old"
    take_back(output)
    assert contents(output.parent) == OLD


@on_windows
@pytest.mark.parametrize("name", ["o.gpkg", "o.F3.tif"])
def test_a_file_that_is_held_is_named_and_nothing_changes(output, monkeypatch, name):
    monkeypatch.setattr(files, "_PATIENCE_S", 0.1)
    refused = pytest.raises(crackgis.InputError, match=f"{name} is open in another program")
    with output.with_name(name).open(), refused, file_errors_explained(output):
        publish_new(output)
    assert contents(output.parent) == OLD


@on_windows
def test_a_file_that_is_held_for_a_moment_is_waited_for(output):
    threading.Timer(0.3, output.open().close).start()
    publish_new(output)
    assert contents(output.parent) == NEW


def test_a_path_that_is_too_long_is_refused_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setattr(drafts, "longest_path", lambda: len(str(tmp_path)) + 100)
    with drafts_for(tmp_path / "bridge.gpkg"):
        pass
    with pytest.raises(crackgis.InputError, match="too long for Windows"), drafts_for(tmp_path / f"{'b' * 40}.gpkg"):
        pass


@pytest.mark.parametrize(
    ("folders", "common"),
    [
        (["C:/a/b", "c:/a/c", "D:/a/b"], "C:/a"),
        (["//nas/bridges/a/1", "E:/DCIM", "//nas/bridges/a/2", "//nas/other/a"], "//nas/bridges/a"),
    ],
)
def test_the_common_folder_is_of_the_first_drive(monkeypatch, folders, common):
    monkeypatch.setattr(files, "os", SimpleNamespace(path=ntpath))
    assert files.common_folder(map(PureWindowsPath, folders)) == PureWindowsPath(common)


def test_a_pickled_path_names_no_system(tmp_path):
    files.pickle_paths_for_any_system()
    sent = pickle.dumps(tmp_path)
    assert type(Path()).__name__.encode() not in sent and pickle.loads(sent) == tmp_path

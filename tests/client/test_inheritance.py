"""A file that is moved, or saved beside restricted ones, does not become everyone's."""

from pathlib import Path

import pytest

from pagelens import EVERYONE, InputsFailed, PagelensError, indexing


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def readers(lens):
    return {Path(one.document).name: one.readers for one in lens.documents()}


@pytest.fixture
def board(lens, tmp_path):
    write(tmp_path / "board" / "minutes.txt", "the merger")
    lens.index(tmp_path / "board", readers="directors", metadata={"year": 2026})
    return tmp_path / "board"


@pytest.mark.parametrize("named", ["the file", "its folder"])
def test_a_file_that_is_moved_keeps_its_readers_and_metadata(lens, board, tmp_path, named):
    lens.index(write(tmp_path / "open" / "menu.txt", "soup"))
    moved = (board / "minutes.txt").rename(tmp_path / "open" / "notes.txt")
    report = lens.index(moved if named == "the file" else moved.parent)
    assert report.inherited == {str(moved): str(board / "minutes.txt")}
    assert (lens.get(str(moved)).readers, lens.get(str(moved)).metadata) == (["directors"], {"year": 2026})
    assert lens.search("merger", mode="keyword", groups=[]) == []


def test_a_rename_is_not_taken_for_a_drive_that_is_not_mounted(lens, board):
    (board / "minutes.txt").rename(board / "renamed.txt")
    assert lens.index(board, prune=True).pruned == [str(board / "minutes.txt")]
    assert readers(lens) == {"renamed.txt": ["directors"]}


def test_a_renamed_file_that_fails_is_not_pruned(lens, board, monkeypatch):
    def fail(*_):
        raise PagelensError("the server failed")

    (board / "minutes.txt").rename(board / "renamed.txt")
    monkeypatch.setattr(indexing, "send_file", fail)
    with pytest.raises(InputsFailed):
        lens.index(board, prune=True)
    assert readers(lens) == {"minutes.txt": ["directors"]}


def test_a_new_file_takes_the_readers_of_its_folder_and_no_others(lens, board, tmp_path):
    for name in ("board/agenda.txt", "board/2027/plan.txt", "menu.txt"):
        write(tmp_path / name, name)
    lens.index(tmp_path)
    assert [name for name, groups in readers(lens).items() if groups != ["directors"]] == ["menu.txt"]
    assert lens.get(str(board / "agenda.txt")).metadata == {}


def test_what_is_named_or_stored_wins(lens, board):
    lens.index(public := write(board / "press.txt", "the merger"), readers=EVERYONE)
    lens.index(write(public, "the merger"), force=True)
    lens.index(write(board / "later.txt", "in a folder that is no longer wholly restricted"))
    assert readers(lens) == {"later.txt": [], "minutes.txt": ["directors"], "press.txt": []}


def test_readers_that_disagree_are_not_guessed(lens, board):
    lens.index(write(board / "pay.txt", "salaries"), readers="hr")
    write(board / "new.txt", "unknown")
    with pytest.raises(InputsFailed, match=r"new\.txt: .*different readers"):
        lens.index(board)
    assert "new.txt" not in readers(lens)

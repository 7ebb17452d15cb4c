from pathlib import Path

import pytest

from bakelight import BakelightError, files


@pytest.fixture
def refusals(monkeypatch):
    """Each item makes one rename fail, as it does on Windows while a reader has the file open."""
    left, replace = [], Path.replace

    def refusing(source, target):
        if left:
            raise left.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refusing)
    monkeypatch.setattr(files, "_PAUSES", (0, 0))
    return left


def write(path, content):
    with files.atomic_write(path) as temporary:
        temporary.write_bytes(content)


def test_a_file_that_is_open_for_a_moment_is_replaced_and_one_that_stays_open_is_kept(tmp_path, refusals):
    refusals += [PermissionError(13, "Access is denied")] * 2
    write(tmp_path / "scene", b"first")
    refusals += [PermissionError(13, "Access is denied")] * 3
    with pytest.raises(BakelightError, match="scene: cannot be written"):
        write(tmp_path / "scene", b"second")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"first"]


def test_trials_and_scratch_folders_leave_nothing_behind(tmp_path):
    files.require_writable(tmp_path / "scene")
    with files.scratch_beside(tmp_path / "scene") as scratch:
        write(scratch / "deep" / "file", b"")
    assert not list(tmp_path.iterdir())

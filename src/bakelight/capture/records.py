"""Data sets that were made here. Each has a record of what it was made from, and of the files that it was left with."""

import hashlib
import itertools
import json
from pathlib import Path

from bakelight.capture.footage import RECORD
from bakelight.capture.text import blaming, read_json
from bakelight.errors import BakelightError, warn
from bakelight.files import atomic_write, move


def write_record(folder: Path, made_from: object) -> None:
    with atomic_write(folder / RECORD) as temporary:
        temporary.write_text(json.dumps({"made_from": made_from, "files": _listing(folder)}), encoding="utf-8")


def is_made_from(folder: Path, made_from: object, source: Path, what: str) -> bool:
    """Whatever else `folder` holds must be ours to replace by `what`, and not the `source` of that."""
    if not (folder / RECORD).is_file() or source.resolve().is_relative_to(folder.resolve()):
        raise BakelightError(f"{folder}: is already there, and would be replaced by {what}.\nChoose another output.")
    return _recorded(folder, "made_from") == made_from


def put_aside(folder: Path, bin: Path) -> None:
    """Move it to `bin`. A data set that someone has changed, with masks perhaps, is kept beside its place instead."""
    if _recorded(folder, "files") != _listing(folder):
        names = (folder.with_name(f"{folder.name}.old{number or ''}") for number in itertools.count())
        bin = next(name for name in names if not name.exists())
        warn(f"{folder}: has been changed since it was made, so it is kept as {bin}")
    move(folder, bin)


def _recorded(folder: Path, key: str) -> object:
    with blaming(folder / RECORD, "Move its folder away, and it will be made again."):
        return read_json(folder / RECORD)[key]


def _listing(folder: Path) -> str:
    """A fingerprint of the names and sizes of the files in it, and of its poses, which can change at the same size."""
    files = sorted(path for path in folder.rglob("[!.]*") if path.is_file() and path != folder / RECORD)
    listed = ascii([(path.relative_to(folder).as_posix(), path.stat().st_size) for path in files])
    poses = b"".join(path.read_bytes() for path in files if path.suffix in (".bin", ".json"))
    return hashlib.sha256(listed.encode() + poses).hexdigest()[:16]

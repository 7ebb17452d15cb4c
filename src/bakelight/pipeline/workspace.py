"""The folder that a job writes into: one job at a time, and what an earlier one has left there."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import filelock

from bakelight.errors import BakelightError
from bakelight.files import claim_output, remove_partials, writing
from bakelight.pipeline.methods import as_option
from bakelight.pipeline.places import CAPTURE_FOLDER, CHECKPOINT_FILE, JOURNAL_FILE, LOCK_FILE, OBJECT_FOLDER, RESULTS
from bakelight.scene.container import read_manifest
from bakelight.training.journal import read_identity

_LENGTHS = ("time", "steps")
_INCIDENTAL = ("device", "version")  # a job may move to another machine


class Start(NamedTuple):
    how: Literal["anew", "resuming", "extending", "not at all"]
    identity: dict[str, Any]  # the settings, and as `done` the length of a finished job that this one extends


@contextmanager
def occupying(folder: Path) -> Iterator[None]:
    if folder.is_file():
        raise BakelightError(f"{folder}: is a file.\nGive a folder for the results.")
    lock = filelock.FileLock(folder / LOCK_FILE, timeout=0)
    with writing(folder / LOCK_FILE):
        try:
            lock.acquire()
        except filelock.Timeout as error:
            raise BakelightError(
                f"{folder}: another Bakelight is working here.\nWait for it to end, or choose another output."
            ) from error
    try:
        for name in (*RESULTS, JOURNAL_FILE, CAPTURE_FOLDER, OBJECT_FOLDER):
            remove_partials(folder / name)
        yield
    finally:
        with suppress(OSError):  # Windows removes it only once it is released
            (folder / LOCK_FILE).unlink()
        lock.release()


def claim_results(folder: Path, force: bool, names: tuple[str, ...]) -> None:
    for name in names:
        claim_output(folder / name, force)


def how_to_start(folder: Path, results: tuple[str, ...], identity: dict[str, Any], force: bool) -> Start:
    """`identity` gives no time and no steps if the user gave none. The first of `results` marks a finished job."""
    if (folder / JOURNAL_FILE).is_file():
        try:
            earlier, at_stake = read_identity(folder / JOURNAL_FILE)
            if not (difference := _difference(earlier, identity)):
                return Start("resuming", earlier)
            if at_stake:
                discard = (
                    f"delete {JOURNAL_FILE}"
                    if (folder / results[0]).exists() and earlier.get("done")
                    else "discard it with --force"
                )
                raise BakelightError(
                    f"{folder}: holds an unfinished job with {difference}.\n"
                    f"Run that command again to finish it, choose another output, or {discard}."
                )
        except BakelightError:
            if not force:
                raise
    if not force and (made := _settings_of(folder / results[0])):
        if not (difference := _difference(made, identity)):
            return Start("not at all", made)
        longer = [name for name in _LENGTHS if (identity[name] or 0) > (made.get(name) or float("inf"))]
        if longer and not _difference(made, any_length := identity | dict.fromkeys(_LENGTHS)):
            if _difference(_settings_of(folder / CHECKPOINT_FILE) or {}, any_length):
                raise BakelightError(
                    f"{folder / CHECKPOINT_FILE}: is missing or is another job's, so this one cannot go on.\n"
                    "Choose another output, or start again with --force."
                )
            return Start("extending", identity | {"done": made[longer[0]]})
        raise BakelightError(
            f"{folder / results[0]}: is already there, made with {difference}.\n"
            "Choose another output, or replace it with --force."
        )
    claim_results(folder, force, results)
    return Start("anew", identity)


def _settings_of(path: Path) -> dict[str, Any] | None:
    """None unless it is the result of a finished job."""
    try:
        settings = read_manifest(path).get("settings")
    except BakelightError:
        return None
    return settings if isinstance(settings, dict) and "photos" in settings and not settings.get("unfinished") else None


def _difference(earlier: dict[str, Any], now: dict[str, Any]) -> str | None:
    ignored = _INCIDENTAL + _LENGTHS * all(now[name] is None for name in _LENGTHS)
    changed = [name for name, value in now.items() if name not in ignored and earlier.get(name) != value]
    if not changed:
        return None
    if changed == ["photos"]:
        return "other photos, masks or poses"
    name = next((name for name in changed if earlier.get(name) is not None), changed[0])
    if name == "command":
        return f"`{earlier.get(name)}`"
    return as_option(name, earlier.get(name))

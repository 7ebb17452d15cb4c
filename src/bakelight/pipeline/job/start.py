"""Whether a job is new, resumes, extends a finished one, or is refused, by what an earlier one left in its folder."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, NamedTuple

from bakelight.errors import BakelightError, OutputRefused, ResumeError
from bakelight.pipeline.job.checkpoint import Saved, read_journal
from bakelight.pipeline.methods import as_option
from bakelight.pipeline.outputs import Outputs
from bakelight.pipeline.paths import CHECKPOINT_FILE, JOURNAL_FILE, SCENE_FILE
from bakelight.scene.container import is_intact, read_manifest
from bakelight.settings import Settings

Identity = dict[str, Any]  # the settings, the command, and as "photos" a digest of the training views

_LENGTHS = ("time", "steps")
_INCIDENTAL = ("device", "version")  # a job may move to another machine
_SELECTING = ("holdout", "downscale", "frames", "object_at")  # these act only through the photos


class Request(NamedTuple):
    """The job that is asked for. Its identity has no time and no steps if the user gave none."""

    identity: Identity
    results: tuple[str, ...]  # the files that it writes. The first marks a finished job
    force: bool = False
    # Whether another value of a setting would come to the same for this capture, as "auto" may.
    is_equivalent: Callable[[str, Any], bool] = lambda name, value: False

    def difference(self, earlier: Identity, any_length: bool = False) -> str | None:
        """In words, what an earlier job did otherwise. A setting that it did not know of had its default."""
        now, earlier = self.identity, asdict(Settings()) | earlier
        same_photos = earlier.get("photos") == now["photos"]
        ignored = _INCIDENTAL + _LENGTHS * (any_length or all(now[name] is None for name in _LENGTHS))
        ignored += _SELECTING * same_photos
        changed = [name for name, value in now.items() if name not in ignored and earlier.get(name) != value]
        changed = [name for name in changed if not (same_photos and self.is_equivalent(name, earlier.get(name)))]
        if not changed:
            return None
        if changed == ["photos"]:
            return "other photos, masks or poses"
        name = next((name for name in changed if name != "photos" and earlier.get(name) is not None), changed[0])
        if name == "loss":
            return f"the loss {earlier[name]}" if earlier.get(name) else "no loss of your own"
        return f"`{earlier.get(name)}`" if name == "command" else as_option(name, earlier.get(name))


class Start(NamedTuple):
    how: Literal["new", "resumed", "extended", "finished"]
    identity: Identity  # with, as "done", the length of a finished job that this one extends
    saved: Saved | None = None  # what to resume from


def how_to_start(folder: Path, request: Request) -> Start:
    """Raises a `BakelightError` to refuse, which it never does with `force`."""
    try:
        if start := _resumed(folder, request):
            return start
    except BakelightError:
        if not request.force:
            raise
    if not request.force and (made := _settings_of(folder / request.results[0])):
        return _after_finished(folder, request, made)
    outputs = Outputs(request.force)
    for name in request.results:
        outputs.claim(folder / name)
    return Start("new", request.identity)


def _resumed(folder: Path, request: Request) -> Start | None:
    if not (folder / JOURNAL_FILE).is_file():
        return None
    saved = read_journal(folder)
    notes = saved.notes
    extending = bool(notes.identity.get("done"))
    if difference := request.difference(notes.identity):
        if not notes.worked or SCENE_FILE in notes.made:
            return None
        spare_finished = extending and (folder / request.results[0]).exists()
        discard = f"delete {JOURNAL_FILE}" if spare_finished else "discard it with --force"
        raise ResumeError(
            f"{folder}: holds an unfinished job with {difference}.",
            f"Run that command again to finish it, choose another output, or {discard}.",
        )
    if extending or CHECKPOINT_FILE in notes.made:
        _require_own(folder / CHECKPOINT_FILE, request)
    if SCENE_FILE in notes.made:
        _require_own(folder / SCENE_FILE, request)
    return Start("resumed", notes.identity, saved)


def _after_finished(folder: Path, request: Request, made: Identity) -> Start:
    if not (difference := request.difference(made)):
        return Start("finished", made)
    longer = [name for name in _LENGTHS if (request.identity[name] or 0) > (made.get(name) or float("inf"))]
    if not longer or request.difference(made, any_length=True):
        raise OutputRefused(
            f"{folder / request.results[0]}: is already there, made with {difference}.",
            "Choose another output, or replace it with --force.",
        )
    _require_own(folder / CHECKPOINT_FILE, request)
    return Start("extended", request.identity | {"done": made[longer[0]]})


def _require_own(path: Path, request: Request) -> None:
    if not (settings := _settings_of(path)) or request.difference(settings, any_length=True) or not is_intact(path):
        raise ResumeError(
            f"{path}: is missing, damaged or another job's, so this one cannot go on.",
            "Choose another output, or start again with --force.",
        )


def _settings_of(path: Path) -> Identity | None:
    """None unless it is the result of a finished job."""
    try:
        settings = read_manifest(path).get("settings")
    except BakelightError:
        return None
    return settings if isinstance(settings, dict) and "photos" in settings and not settings.get("unfinished") else None

"""What a job has done so far, kept in a file so that the same job can take it up again.

A resumed job runs the same code from the top. It skips the stages that it `has_passed`, takes each decision that
depended on the clock from `agreed`, and is put back to its last step by the loop.
"""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from bakelight.compute import current_team
from bakelight.compute.host.clock import seconds_taken, working_time
from bakelight.errors import BakelightError
from bakelight.files import atomic_write
from bakelight.progress import Progress, Report
from bakelight.scene import container
from bakelight.training.state import State, restore, state_of, within

Json = TypeVar("Json")

VERSION = 2  # of the file. Raise it with any change to what a learner keeps
SECONDS_BETWEEN_SAVES = 45
_BLOCKED_SECONDS = 1
_DAMAGE = *container.DAMAGE, OSError, LookupError, ValueError, TypeError, AttributeError
_NOTES, _LIVE = "notes", "live"


class Saved(NamedTuple):
    """What a journal's file holds."""

    notes: dict[str, Any]
    arrays: State

    @property
    def identity(self) -> dict[str, Any]:
        return dict(self.notes["identity"])

    @property
    def passed(self) -> set[str]:
        return set(self.notes["passed"])

    @property
    def holds_work(self) -> bool:
        """Whether it holds work that is not in a finished scene."""
        return bool(self.notes["worked"]) and "scene" not in self.passed


def read_journal(path: Path) -> Saved:
    """Read all of it, so that any damage shows before a job relies on it."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays = dict(archive)
        notes = json.loads(arrays.pop(_NOTES).item())
        whole = notes.get("version") == VERSION and notes["arrays"] == sorted(arrays)
        if whole and isinstance(notes["identity"], dict) and notes.keys() >= _first_notes().keys():
            return Saved(notes, arrays)
    except _DAMAGE:
        pass
    raise BakelightError(f"{path}: is damaged, or was left by another version of Bakelight.\nStart again with --force.")


def _first_notes() -> dict[str, Any]:
    return {"version": VERSION, "passed": {}, "agreed": {}, "seconds": 0, "curve": [], "worked": False}


class Journal:
    """With no `path` it only keeps the time."""

    def __init__(self, path: Path | None = None) -> None:
        self._path, self._origin = path, working_time()
        self._notes: dict[str, Any] = _first_notes()
        self._kept: State = {}
        self._waiting: State = {}  # the state of the loop that was cut short, until that loop is reached
        self._saved_at = time.monotonic()
        self.stopping = self.stepping = False  # a request to stop waits for the end of a step
        self.on_step: Callable[[Any], None] = lambda learner: None
        self.on_stop: Callable[[Any], None] = lambda learner: None

    def now(self) -> float:
        """The seconds that the job has worked, earlier attempts included."""
        return working_time() - self._origin

    def begin(self, identity: dict[str, Any]) -> None:
        self._notes["identity"] = identity
        self.save(worked=False)

    def end(self, finished: bool = True) -> None:
        """Remove the file, unless it holds work of a job that is not finished."""
        if self._path is not None and "identity" in self._notes and (finished or not self._notes["worked"]):
            self._path.unlink(missing_ok=True)

    def resume(self, saved: Saved) -> None:
        self._notes, state = saved
        self._waiting = {key: state.pop(key) for key in list(state) if key.startswith(_LIVE)}
        self._kept = state

    @property
    def resuming(self) -> bool:
        """Whether the loop that was cut short still lies ahead."""
        return bool(self._waiting)

    @property
    def curve(self) -> list[tuple[str, float, float]]:
        """The stage, the time and the PSNR of each validation so far."""
        curve: list[tuple[str, float, float]] = self._notes["curve"]
        return curve

    @property
    def passed(self) -> dict[str, float]:
        """When each stage ended."""
        return dict(self._notes["passed"])

    def has_passed(self, stage: str) -> bool:
        """If it has, the clock goes on to when it did."""
        self._skip_to(self._notes["passed"].get(stage, 0))
        return stage in self._notes["passed"]

    def note_passed(self, stage: str) -> None:
        self._notes["passed"].setdefault(stage, self.now())

    def agreed(self, name: str, decide: Callable[[], Json]) -> Json:
        """A decision that must be the same for the whole team, and after resuming."""
        if name not in self._notes["agreed"]:
            self._notes["agreed"][name] = current_team().told(decide())
        decision: Json = self._notes["agreed"][name]
        return decision

    def keep(self, name: str, value: Any) -> None:
        """Hold a copy of something small as it is now."""
        self._kept |= {key: array.copy() for key, array in state_of(value, name).items()}

    def kept(self, name: str) -> State:
        return within(self._kept, name)

    def pin(self, name: str, value: Any) -> None:
        """`keep` what a loop is about to be built from or, when resuming, put it back as it was then."""
        if self.resuming:
            restore(value, name, self._kept)
        else:
            self.keep(name, value)

    def take_up(self, live: list[Any]) -> None:
        """If this is the loop that was cut short, put its objects and the clock back to where they were."""
        if self.resuming:
            restore(live, _LIVE, self._waiting)
            self._waiting = {}
            self._skip_to(self._notes["seconds"])

    def save(self, live: list[Any] | None = None, worked: bool = True) -> None:
        if self._path is not None:
            state = self._kept | state_of(live, _LIVE)
            self._notes |= {"seconds": self.now(), "worked": worked, "arrays": sorted(state)}
            arrays: dict[str, Any] = state | {_NOTES: json.dumps(self._notes)}
            with atomic_write(self._path) as temporary, temporary.open("wb") as file:
                np.savez(file, **arrays)
        self._saved_at = time.monotonic()

    @property
    def save_is_due(self) -> bool:
        return time.monotonic() - self._saved_at > SECONDS_BETWEEN_SAVES

    def forgive(self, seconds: float) -> None:
        """Take time that was lost to a stall off the clock."""
        self._origin += seconds

    def off_the_clock(self, report: Report) -> Report:
        """A report that blocks, at a full pipe or a debugger's prompt, is a pause like any other."""

        def timed(now: Progress) -> None:
            if (seconds := seconds_taken(lambda: report(now))) > _BLOCKED_SECONDS:
                self.forgive(seconds)

        return timed

    def _skip_to(self, seconds: float) -> None:
        self._origin = min(self._origin, working_time() - seconds)

"""What a job has done so far, kept in a file so that the same job can take it up again.

A resumed job runs the same code from the top. It skips the stages that it `has_passed`, takes each decision that
depended on the clock from `agreed`, and is put back to its last step by the loop.
"""

import json
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from bakelight.compute import current_team
from bakelight.errors import BakelightError
from bakelight.files import atomic_write
from bakelight.training.clock import working_time
from bakelight.training.state import State, restore, state_of, within

Json = TypeVar("Json")

SECONDS_BETWEEN_SAVES = 45
_NOTES, _LIVE = "notes", "live"


@contextmanager
def _interpreting(path: Path | None) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, EOFError, LookupError, ValueError) as error:
        raise BakelightError(
            f"{path}: is damaged, or was left by another version of Bakelight.\nStart again with --force."
        ) from error


def read_identity(path: Path) -> tuple[dict[str, Any], bool]:
    """What the job in a journal's file is, and whether it holds work that is not in a finished scene."""
    with _interpreting(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        notes = json.loads(arrays[_NOTES].item())
        return notes["identity"], notes["worked"] and "scene" not in notes["passed"]


class Journal:
    """With no `path` it only keeps the time."""

    def __init__(self, path: Path | None = None) -> None:
        self._path, self._origin = path, working_time()
        self._notes: dict[str, Any] = {"passed": {}, "agreed": {}, "seconds": 0, "curve": []}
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

    def read(self, path: Path) -> None:
        with _interpreting(self._path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            state = dict(arrays)
            self._notes = json.loads(state.pop(_NOTES).item())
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
            with _interpreting(self._path):
                restore(value, name, self._kept)
        else:
            self.keep(name, value)

    def take_up(self, live: list[Any]) -> None:
        """If this is the loop that was cut short, put its objects and the clock back to where they were."""
        if self.resuming:
            with _interpreting(self._path):
                restore(live, _LIVE, self._waiting)
            self._waiting = {}
            self._skip_to(self._notes["seconds"])

    def save(self, live: list[Any] | None = None, worked: bool = True) -> None:
        if self._path is not None:
            self._notes |= {"seconds": self.now(), "worked": worked}
            arrays: dict[str, Any] = self._kept | state_of(live, _LIVE) | {_NOTES: json.dumps(self._notes)}
            with atomic_write(self._path) as temporary, temporary.open("wb") as file:
                np.savez(file, **arrays)
        self._saved_at = time.monotonic()

    @property
    def save_is_due(self) -> bool:
        return time.monotonic() - self._saved_at > SECONDS_BETWEEN_SAVES

    def _skip_to(self, seconds: float) -> None:
        self._origin = min(self._origin, working_time() - seconds)

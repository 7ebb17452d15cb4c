"""`make --watch`: the scene in a browser while it trains, for a small share of the job's time."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bakelight.compute import on_device
from bakelight.errors import BakelightError, warn
from bakelight.pipeline import methods
from bakelight.progress import silent
from bakelight.scene.interface import Scene
from bakelight.training.journal import Journal
from bakelight.training.loop import Budget, Learner
from bakelight.training.settings import Settings
from bakelight.viewer.live import LiveServer

_SHARE = 0.07  # of the job's time
_FIRST_GUESS = 0.3  # seconds for a preview
_FIRST_BAKING, _LATER_BAKING, _FIRST_SECONDS = Settings(resolution=64), Settings(resolution=128), 30
_BAKING_SECONDS = 3  # for a method that can bake from fewer rays
_MOST_BYTES = 256e6
_BYTES_A_SECOND = 200e6  # the browser takes a scene in on the cores that train it


class Watcher:
    """Makes a preview only while a page is in sight, and only once training has earned the time that it takes."""

    def __init__(self, journal: Journal, server: LiveServer) -> None:
        self.url = server.url
        self.seconds = 0.0  # that previews have cost
        self._journal, self._server = journal, server
        self._latest_cost, self._latest_end = _FIRST_GUESS, journal.now()
        self._broken = False

    def on_step(self, learner: Learner) -> None:
        start = self._journal.now()
        if self._broken or not self._server.is_watched or _SHARE * (start - self._latest_end) < self._latest_cost:
            return
        size = self._publish(learner.so_far)
        self._latest_end = self._journal.now()
        self._latest_cost = self._latest_end - start + size / _BYTES_A_SECOND
        self.seconds += self._latest_cost

    def show(self, scene: Scene) -> None:
        """The finished scene. The page then says that training has ended."""
        self._publish(lambda: scene)
        self._server.finish()

    def _publish(self, scene_of: Callable[[], Scene]) -> int:
        """Returns the bytes that it took. Nothing that goes wrong here may reach the training."""
        try:
            scene = _viewable(scene_of(), _FIRST_BAKING if self._journal.now() < _FIRST_SECONDS else _LATER_BAKING)
            data = scene.with_about(scene.about.public()).to_bytes()
            self._server.publish(data, scene.about.cameras)
        except BakelightError:  # a young field has nothing solid to bake
            return 0
        except Exception as error:
            self._broken = True
            warn(f"the live preview has stopped ({error!r}). Training goes on")
            return 0
        return len(data)


def _viewable(scene: Scene, baking: Settings) -> Scene:
    section, arrays = scene.contents()
    if scene.kind == "checkpoint" and section.get("encoding") == "plain":  # baking would only trim it
        scene = methods.using(scene.method).read_scene(section, arrays, scene.about)
    elif scene.kind == "checkpoint":
        scene = methods.making(scene.method).bake(scene, baking, Budget(deadline=_BAKING_SECONDS), silent)
    if sum(array.nbytes for array in scene.contents()[1].values()) <= _MOST_BYTES:
        return scene
    with on_device("cpu"):
        return methods.using(scene.method).preview(scene)


@contextmanager
def watching(journal: Journal, title: str) -> Iterator[Watcher]:
    """Serve a viewer on loopback that follows the job of this journal, until the block ends."""
    with LiveServer(title, lambda: journal.curve) as server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        watcher, earlier = Watcher(journal, server), journal.on_step
        journal.on_step = watcher.on_step
        try:
            yield watcher
            server.finish()
            server.see_off()
        finally:
            journal.on_step = earlier
            server.shutdown()

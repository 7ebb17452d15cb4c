"""Serving one scene to the viewer."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bakelight.pipeline import methods
from bakelight.pipeline.load import SceneLike, load_baked, name_of
from bakelight.pipeline.paths import SCENE_FILE, scene_file
from bakelight.scene.container import read_manifest
from bakelight.scene.metadata import title_in
from bakelight.scene.scene import Scene
from bakelight.viewer.server import ViewerServer


@contextmanager
def serve(scene: SceneLike, *, host: str = "127.0.0.1", port: int = 0) -> Iterator[ViewerServer]:
    """Serve the viewer and one scene. This is a context manager, which yields a server with a `url`.

    The server answers while its `serve_forever()` runs. `port=0` takes a free port. On a `host` that other machines can
    reach, the scene is served without its photos' names, cameras and settings.
    """
    path = source = None if isinstance(scene, Scene) else scene_file(scene)
    with tempfile.TemporaryDirectory() as folder:
        if path is None or path.is_dir() or methods.foreign_reader(path) or read_manifest(path).get("kind") != "scene":
            load_baked(scene).save(path := Path(folder, SCENE_FILE))
        title = title_in(read_manifest(path)) or name_of(scene)
        with ViewerServer(path, title=title, host=host, port=port, source=source) as server:
            if not server.is_private:
                shown = load_baked(path)
                server.scene = Path(folder, "public.bake")
                shown.with_about(shown.about.public()).save(server.scene)
            yield server

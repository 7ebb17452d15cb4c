"""A scene as a web page or a static site."""

import io
from pathlib import Path

from bakelight.files import atomic_write
from bakelight.scene.interface import Scene
from bakelight.viewer import pages

_POSTER_SIZE = 640
_GENERATOR = b'<meta name="generator" content="Bakelight">'


def write_page(scene: Scene, path: Path, title: str) -> str:
    """Write one HTML file that holds everything, and return a snippet that embeds it."""
    page = pages.single_page(_public(scene), title=title, poster=_poster(scene))
    with atomic_write(path) as temporary:
        temporary.write_text(page, encoding="utf-8")
    return pages.page_snippet(path.name)


def is_page(path: Path) -> bool:
    with path.open("rb") as file:
        return _GENERATOR in file.read(1024)


def write_site(scene: Scene, preview: Scene, folder: Path, title: str) -> str:
    """Write a folder for any static web server, and return a snippet that embeds its scene."""
    files = pages.site_files(_public(scene), title=title, poster=_poster(scene), preview=_public(preview))
    for name, contents in files.items():
        with atomic_write(folder / name) as temporary:
            temporary.write_bytes(contents)
    return pages.site_snippet(folder.resolve().name)


def _public(scene: Scene) -> bytes:
    """The scene without its photos' names and cameras, or the settings that it was made with."""
    return scene.with_about(scene.about.public()).to_bytes()


def _poster(scene: Scene) -> bytes:
    file = io.BytesIO()
    scene.render(scene.about.view.camera(_POSTER_SIZE)).image(transparent=True).save(
        file, "WEBP", quality=75, alpha_quality=60
    )
    return file.getvalue()

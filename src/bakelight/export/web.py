"""A scene as a web page or a static site."""

import io
from pathlib import Path

from bakelight.files import write_file
from bakelight.provenance import Origin, digest_of, sealed
from bakelight.scene.scene import Scene
from bakelight.viewer import pages

_POSTER_SIZE = 640


def write_page(scene: Scene, path: Path, title: str, origin: Origin) -> str:
    """Write one HTML file that holds everything, and return a snippet that embeds it."""
    page = pages.single_page(_public(scene), title=title, poster=_poster(scene))
    write_file(path, sealed(page.encode(), "html", origin))
    return pages.page_snippet(path.name)


def write_site(scene: Scene, preview: Scene, folder: Path, title: str, origin: Origin) -> str:
    """Write a folder for any static web server, and return a snippet that embeds its scene.

    The script carries the seal for all the files, since a site that embeds the scene may do without the index.
    """
    files = pages.site_files(_public(scene), title=title, poster=_poster(scene), preview=_public(preview))
    script = files.pop(pages.SCRIPT)
    for name, content in files.items():
        write_file(folder / name, content)
    companions = {name: digest_of(content) for name, content in files.items()}
    write_file(folder / pages.SCRIPT, sealed(script, "javascript", origin, companions))
    return pages.site_snippet(folder.resolve().name)


def _public(scene: Scene) -> bytes:
    """The scene without its photos' names and cameras, or the settings that it was made with."""
    return scene.with_about(scene.about.public()).to_bytes()


def _poster(scene: Scene) -> bytes:
    file, frame = io.BytesIO(), scene.render(scene.about.view.camera(_POSTER_SIZE))
    frame.image(transparent=not frame.surround).save(file, "WEBP", quality=75, alpha_quality=60)
    return file.getvalue()

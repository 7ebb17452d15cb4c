"""The pages that carry the viewer: one HTML file, or a static folder, and the snippets that embed them."""

import re
from base64 import b64encode
from html import escape
from pathlib import Path
from string import Template
from urllib.parse import quote

from bakelight.viewer.bundle import viewer_script

INDEX = "index.html"
SCRIPT = "bakelight.js"
SCENE = "scene.bake"
PREVIEW = "preview.bake"
POSTER = "poster.webp"
STATUS = "status.json"
CAMERAS = "cameras.json"

_TEMPLATE = Path(__file__).parent / "page.html"


def single_page(scene: bytes, *, title: str, poster: bytes | None, standalone: bool = True) -> str:
    """One HTML file that shows a .bake from disk, offline. The scene comes last, so the poster does not wait for it."""
    # Neither sequence may occur in an inline script. \x3C is "<" in the string literals where they could.
    script = re.sub(r"<(?=/script|!--)", r"\\x3C", viewer_script(), flags=re.IGNORECASE)
    return _page(
        title,
        {"src": "#scene"} | ({"standalone": ""} if standalone else {}),
        poster=f"data:image/webp;base64,{b64encode(poster).decode()}" if poster else None,
        scripts=f'<script>{script}</script>\n<script id="scene" type="text/plain">{b64encode(scene).decode()}</script>',
    )


def site_files(scene: bytes, *, title: str, poster: bytes | None, preview: bytes | None) -> dict[str, bytes]:
    """A static folder, by file name. `preview` is a coarse .bake to turn while the scene downloads."""
    pictures = {name: contents for name, contents in {POSTER: poster, PREVIEW: preview}.items() if contents}
    sources = {"src": SCENE} | ({"preview": PREVIEW} if preview else {})
    return {**site_shell(title, sources, POSTER if poster else None), **pictures, SCENE: scene}


def site_shell(title: str, attributes: dict[str, str], poster: str | None = None) -> dict[str, bytes]:
    """The files of a site that do not hold the scene. The attributes are those of its `<bake-light>`."""
    index = _page(title, {"standalone": "", **attributes}, poster, scripts=f'<script src="{SCRIPT}"></script>')
    return {INDEX: index.encode(), SCRIPT: viewer_script().encode()}


def page_snippet(file_name: str) -> str:
    """HTML that embeds a single page, for a page in the same folder."""
    return (
        f'<iframe src="{_url(file_name)}" title="3D scene" loading="lazy" allow="fullscreen; clipboard-write"\n'
        '        style="width: 100%; aspect-ratio: 4 / 3; border: 0"></iframe>'
    )


def site_snippet(folder_name: str) -> str:
    """HTML that embeds a site's scene, for a page beside the folder."""
    folder = _url(folder_name)
    return (
        f'<script src="{folder}/{SCRIPT}" defer></script>\n'
        f'<bake-light src="{folder}/{SCENE}" preview="{folder}/{PREVIEW}"\n'
        f'            poster="{folder}/{POSTER}" loading="lazy"></bake-light>'
    )


def frame_holding(page: str) -> str:
    """HTML that carries a whole page. The sandbox lets it run, and keeps it from the page around it."""
    return (
        f'<iframe srcdoc="{escape(page)}" title="3D scene" sandbox="allow-scripts allow-downloads" allow="fullscreen *"'
        ' style="width: 100%; max-width: 800px; height: 480px; border: 0"></iframe>'
    )


def _page(title: str, attributes: dict[str, str], poster: str | None, scripts: str) -> str:
    return Template(_TEMPLATE.read_text(encoding="utf-8")).substitute(
        title=_text(title),
        attributes=" ".join(f'{name}="{_text(value)}"' for name, value in attributes.items()),
        poster=f'<img slot="poster" alt="" src="{poster}">' if poster else "",
        scripts=scripts,
    )


def _text(text: str) -> str:
    """Escape text for an element or an attribute. A file name that is not UTF-8 holds surrogates, which no page can."""
    return escape(text.encode(errors="replace").decode())


def _url(name: str) -> str:
    """A relative URL. Quoting leaves nothing that HTML, or a URL's scheme, query or fragment, would interpret."""
    return quote(name, errors="surrogateescape")

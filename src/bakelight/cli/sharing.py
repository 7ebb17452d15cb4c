"""The commands that put a scene in front of other people and programs."""

import sys
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

import bakelight
from bakelight.cli import options
from bakelight.cli.printing import showing_progress
from bakelight.progress import spoken_size

Size = Annotated[str | None, Option(metavar="10MB", help="The most that the compressed scene may weigh.")]
Photos = Annotated[Path | None, Option(metavar="INPUT", help="The scene's data set, to tune on while compressing.")]
Title = Annotated[str | None, Option(metavar="TEXT", help="The page's title. By default, the scene's name.")]


def view(
    scene: options.SceneFile,
    host: Annotated[
        str, Option(help="The address to serve on. Any but this one lets other machines in.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page in a browser.")] = True,
) -> None:
    """Show a scene in the browser."""
    with bakelight.serve(scene, host=host, port=port) as server, suppress(KeyboardInterrupt):
        print(server.url, flush=True)
        print("Press Ctrl-C to stop.", file=sys.stderr)
        if browser:
            # A browser that runs in the terminal would not return, and nothing would be served to it.
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.serve_forever()


def compress(
    scene: options.SceneFile,
    output: options.File,
    size: Size = None,
    photos: Photos = None,
    force: options.Force = False,
) -> None:
    """Make a scene many times smaller."""
    with showing_progress() as report:
        bakelight.compress(scene, output, size=size, photos=photos, force=force, report=report)
    print(f"{output} ({spoken_size(output.stat().st_size)})")


def export(
    scene: options.SceneFile,
    format: Annotated[
        str, Option(metavar="html|site|svox|volrend|merf", help="One page, a static site, or another's file.")
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="PATH", help="The file, or the folder for site and merf.")
    ],
    title: Title = None,
    compress: Annotated[bool, Option(help="Compress the scene in a page or a site.")] = True,
    size: Size = None,
    photos: Photos = None,
    force: options.Force = False,
) -> None:
    """Write a scene as a web page, a site or another program's file."""
    given = dict(locals())
    with showing_progress() as report:
        snippet = bakelight.export_scene(**given, report=report)
    print(snippet or output)

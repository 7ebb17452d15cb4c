"""The commands that make a scene."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import bakelight
from bakelight.cli import export, options
from bakelight.cli.output import showing_progress
from bakelight.events import Progress
from bakelight.pipeline.paths import CHECKPOINT_FILE, SCENE_FILE


@options.with_settings("method", "time", "steps", "device")
def demo(
    output: options.Folder = Path("bakelight-demo"),
    *,
    view: Annotated[bool, Option(help="Open the result in a browser.")] = True,
    force: options.Force = False,
    **settings: Any,
) -> None:
    """Photograph a procedural object (or for MERF a place), make a scene of it and show it."""
    with showing_progress() as report:
        path = bakelight.run_demo(output, force=force, report=report, **settings)
    print(path)
    if view:
        export.view(path)


@options.with_settings(*options.SETTING_NAMES)
def make(
    capture: options.Input,
    output: options.Folder,
    *,
    weights: options.Weights = None,
    page: Annotated[bool, Option(help="Also write the web pages DIR/scene.html and DIR/report.html.")] = True,
    watch: Annotated[bool, Option("--watch", help="Show the scene in a browser as it trains.")] = False,
    force: options.Force = False,
    **settings: Any,
) -> None:
    """Turn a video or photos into DIR/scene.bake and a web page."""
    with showing_progress() as show:

        def report(event: Progress) -> None:
            show(event)
            if event.url:
                export.open_in_browser(event.url)

        bakelight.make(capture, output, weights=weights, page=page, watch=watch, force=force, report=report, **settings)
    _print_once(output / SCENE_FILE)


@options.with_settings("frames", "masks", "object", "object_at", "device")
def poses(
    capture: Annotated[Path, Argument(metavar="INPUT", help="A video, or a folder of photos.")],
    output: options.Folder,
    *,
    weights: options.Weights = None,
    force: options.Force = False,
    **settings: Any,
) -> None:
    """Stage 0 of make: find where the pictures were taken, as the data set DIR/capture."""
    with showing_progress() as report:
        posed = bakelight.poses(capture, output, weights=weights, force=force, report=report, **settings)
    print(posed.root)


@options.with_settings(*(name for name in options.SETTING_NAMES if name != "resolution"))
def train(
    capture: options.Input,
    output: options.Folder,
    *,
    weights: options.Weights = None,
    force: options.Force = False,
    **settings: Any,
) -> None:
    """Stage 1 of make: train a field, as DIR/field.ckpt."""
    with showing_progress() as report:
        bakelight.train(capture, output, weights=weights, force=force, report=report, **settings)
    _print_once(output / CHECKPOINT_FILE)


@options.with_settings("resolution", "preset", "config", "device")
def bake(
    checkpoint: Annotated[Path, Argument(metavar="CHECKPOINT", help="A field.ckpt, or the folder that holds it.")],
    output: options.File,
    *,
    force: options.Force = False,
    **settings: Any,
) -> None:
    """Stage 2 of make: turn a field into a scene."""
    with showing_progress() as report:
        bakelight.bake(checkpoint, output, force=force, report=report, **settings)
    print(output)


@options.with_settings("time", "steps", "holdout", "downscale", "masks", "device", "preset", "config", "seed")
def tune(
    scene: options.SceneFile,
    capture: options.Posed,
    output: options.File,
    *,
    force: options.Force = False,
    **settings: Any,
) -> None:
    """Stage 3 of make: tune a scene on the photos."""
    with showing_progress() as report:
        bakelight.tune(scene, capture, output, force=force, report=report, **settings)
    print(output)


@options.with_settings("method", "preset")
def config(**settings: Any) -> None:
    """Print the training constants as TOML, with the reason for each. --config and --set override them."""
    print(bakelight.default_config(**settings), end="")


def _print_once(path: Path) -> None:
    """Print a result's path from the main process only."""
    from bakelight.compute.process_group import is_follower  # here, to keep `--help` quick

    if not is_follower():
        print(path)

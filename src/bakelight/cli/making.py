"""The commands that make a scene."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import bakelight
from bakelight.cli import options, sharing
from bakelight.cli.printing import showing_progress
from bakelight.pipeline.places import CHECKPOINT_FILE, SCENE_FILE
from bakelight.progress import Progress


def demo(
    output: options.Folder = Path("bakelight-demo"),
    view: Annotated[bool, Option(help="Open the result in a browser.")] = True,
    method: options.Method = "auto",
    time: options.Time = None,
    steps: options.Steps = None,
    device: options.Device = "auto",
    force: options.Force = False,
) -> None:
    """Photograph a procedural object (or for MERF a place), make a scene of it and show it."""
    with showing_progress() as report:
        path = bakelight.run_demo(
            output, method=method, time=time, steps=steps, device=device, force=force, report=report
        )
    print(path)
    if view:
        sharing.view(path)


def make(
    capture: options.Input,
    output: options.Folder,
    time: options.Time = None,
    steps: options.Steps = None,
    holdout: options.Holdout = None,
    downscale: options.FittingDownscale = None,
    frames: options.Frames = None,
    masks: options.Masks = None,
    object: options.Object = False,
    object_at: options.ObjectAt = None,
    weights: options.Weights = None,
    corrections: options.Corrections = True,
    method: options.Method = "auto",
    device: options.Device = "auto",
    preset: options.Preset = "default",
    basis: options.Basis = "sh16",
    resolution: options.Resolution = None,
    ndc: options.Ndc = False,
    planes: options.Planes = None,
    grid: options.Grid = None,
    quantisation_aware: options.QuantisationAware = True,
    seed: options.Seed = 0,
    page: Annotated[bool, Option(help="Also write the web pages DIR/scene.html and DIR/report.html.")] = True,
    watch: Annotated[bool, Option("--watch", help="Show the scene in a browser as it trains.")] = False,
    force: options.Force = False,
) -> None:
    """Turn a video or photos into DIR/scene.bake and a web page."""
    given = dict(locals())
    with showing_progress() as show:

        def report(now: Progress) -> None:
            show(now)
            if now.url:
                sharing.open_in_browser(now.url)

        bakelight.make(**given, report=report)
    _print_once(output / SCENE_FILE)


def poses(
    capture: Annotated[Path, Argument(metavar="INPUT", help="A video, or a folder of photos.")],
    output: options.Folder,
    frames: options.Frames = None,
    masks: options.Masks = None,
    object: options.Object = False,
    object_at: options.ObjectAt = None,
    weights: options.Weights = None,
    device: options.Device = "auto",
    force: options.Force = False,
) -> None:
    """Stage 0 of make: find where the pictures were taken, as the data set DIR/capture."""
    given = dict(locals())
    with showing_progress() as report:
        posed = bakelight.poses(**given, report=report)
    print(posed.root)


def train(
    capture: options.Input,
    output: options.Folder,
    time: options.Time = None,
    steps: options.Steps = None,
    holdout: options.Holdout = None,
    downscale: options.FittingDownscale = None,
    frames: options.Frames = None,
    masks: options.Masks = None,
    object: options.Object = False,
    object_at: options.ObjectAt = None,
    weights: options.Weights = None,
    corrections: options.Corrections = True,
    method: options.Method = "auto",
    device: options.Device = "auto",
    preset: options.Preset = "default",
    basis: options.Basis = "sh16",
    ndc: options.Ndc = False,
    planes: options.Planes = None,
    grid: options.Grid = None,
    quantisation_aware: options.QuantisationAware = True,
    seed: options.Seed = 0,
    force: options.Force = False,
) -> None:
    """Stage 1 of make: train a field, as DIR/field.ckpt."""
    given = dict(locals())
    with showing_progress() as report:
        bakelight.train(**given, report=report)
    _print_once(output / CHECKPOINT_FILE)


def bake(
    checkpoint: Annotated[Path, Argument(metavar="CHECKPOINT", help="A field.ckpt, or the folder that holds it.")],
    output: options.File,
    resolution: options.Resolution = None,
    preset: options.Preset = "default",
    device: options.Device = "auto",
    force: options.Force = False,
) -> None:
    """Stage 2 of make: turn a field into a scene."""
    with showing_progress() as report:
        bakelight.bake(
            checkpoint, output, resolution=resolution, preset=preset, device=device, force=force, report=report
        )
    print(output)


def tune(
    scene: options.SceneFile,
    capture: options.Posed,
    output: options.File,
    time: options.Time = None,
    steps: options.Steps = None,
    holdout: options.Holdout = None,
    downscale: options.FittingDownscale = None,
    masks: options.Masks = None,
    device: options.Device = "auto",
    preset: options.Preset = "default",
    seed: options.Seed = 0,
    force: options.Force = False,
) -> None:
    """Stage 3 of make: tune a scene on the photos."""
    given = dict(locals())
    with showing_progress() as report:
        bakelight.tune(**given, report=report)
    print(output)


def _print_once(path: Path) -> None:
    from bakelight.compute.team import is_follower  # here, to keep `--help` quick

    if not is_follower():
        print(path)

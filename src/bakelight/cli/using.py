"""The commands that render, score and describe."""

import json as json_module
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import bakelight
from bakelight.cli import options
from bakelight.cli.printing import showing_progress
from bakelight.progress import spoken_size


def render(
    scene: options.SceneFile,
    cameras: options.Cameras,
    output: options.Folder,
    split: options.Split = "test",
    holdout: options.Holdout = None,
    downscale: options.Downscale = 1,
    transparent: Annotated[bool, Option("--transparent", help="Write alpha instead of the background.")] = False,
    depth: Annotated[bool, Option("--depth", help="Also write STEM.depth.npy, in world units.")] = False,
    device: options.Device = "auto",
) -> None:
    """Write a PNG for each view of a data set."""
    given = dict(locals())
    with showing_progress() as report:
        paths = bakelight.render(**given, report=report)
    print(*paths, sep="\n")


def evaluate(
    scene: options.SceneFile,
    capture: options.Posed,
    split: options.Split = "test",
    holdout: options.Holdout = None,
    downscale: options.Downscale = 1,
    masks: options.Masks = None,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Score a scene or a checkpoint against photos."""
    with showing_progress() as report:
        scores = bakelight.evaluate(
            scene, capture, split=split, holdout=holdout, downscale=downscale, masks=masks, device=device, report=report
        )
    if json:
        print(json_module.dumps(asdict(scores)))
        return
    rows = [(view.file, view.psnr, view.ssim, "trained on" * bool(view.trained_on)) for view in scores.views]
    rows.append(("mean", scores.psnr, scores.ssim, f"trained on {scores.trained_on}" * bool(scores.trained_on)))
    width = max(len(row[0]) for row in rows)
    for name, psnr, ssim, remark in rows:
        print(f"{name:<{width}}  {psnr:5.2f} dB  SSIM {ssim:.4f}  {remark}".rstrip())


def bench(
    scene: options.SceneFile,
    cameras: options.Cameras,
    views: Annotated[int, Option(metavar="N", help="How many views to time.")] = 8,
    holdout: options.Holdout = None,
    downscale: options.Downscale = 1,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Time the Python renderer."""
    speed = bakelight.bench(scene, cameras, views=views, holdout=holdout, downscale=downscale, device=device)
    width, height = speed.resolution
    words = f"{speed.ms_per_frame:.1f} ms a frame ({1e3 / speed.ms_per_frame:.1f} FPS) at {width}x{height}"
    print(json_module.dumps(asdict(speed)) if json else f"{words} on {speed.device}")


def info(
    path: Annotated[Path, Argument(metavar="PATH", help="A scene, a checkpoint, a data set, photos or a video.")],
    draw: Annotated[Path | None, Option(metavar="FILE.png", help="Draw the cameras into this picture.")] = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Describe a scene or a capture, and tell what looks wrong with it."""
    facts = bakelight.info(path, draw=draw, force=force)
    if json:
        print(json_module.dumps(facts))
        return
    for key, value in facts.items():
        if value is not None:
            print(f"{key.removesuffix('_bytes').replace('_', ' '):<14}{_spoken(key, value)}")


def _spoken(key: str, value: Any) -> str:
    if key.endswith("bytes"):
        return spoken_size(value)
    if key == "problems":
        return f"\n{'':<14}".join(value) or "none found"
    if key == "trained_on":
        return f"{len(value)} photos" if value else "not recorded"
    if isinstance(value, dict):
        return ", ".join(f"{name} {_spoken(name, item)}" for name, item in value.items() if item is not None) or "none"
    if isinstance(value, list | tuple):
        return " ".join(_spoken("", item) for item in value)
    return f"{value:,}" if isinstance(value, int) else f"{value:.6g}" if isinstance(value, float) else str(value)

"""Checks a GPU against the CPU and takes its figures, on one capture, in under eight minutes.

    python benchmarks/gpu.py [CAPTURE] [--psnr 32.95]

With no capture it uses the demo's. Each result is a line of JSON, printed as soon as it is known, and a part that
fails does not stop the others. For an octree, svox's CUDA renderer is timed on the same tree if it can be imported.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
import traceback
from pathlib import Path

import bakelight
from bakelight.compute.host.trial import SKIP_VARIABLE
from bakelight.demo.capture import write_demo_capture
from bakelight.geometry.camera import OPENGL_AXES
from bakelight.pipeline import device_trial, methods
from bakelight.settings import Settings
from bakelight.training.data.images import TrainingImages

BUDGETS = {"octree": (15, 30, 60), "merf": (60, 240)}  # seconds, tried in turn until the PSNR is reached
FRAMES = {"octree": (800, 800), "merf": (1920, 1080)}


def check(method, options):
    """The trial that a GPU must pass before it is used, with its figures. It also compiles the kernels."""
    with tempfile.TemporaryDirectory() as work:
        found = device_trial.agreement(method, options.device, Path(work))
    return {"passed": found.fault() is None, **found._asdict()}


def make(seconds, options):
    folder, start = options.out / "made", time.perf_counter()
    bakelight.make(options.capture, folder, time=seconds, holdout=8, device=options.device, page=False, force=True)
    taken = time.perf_counter() - start
    return {"seconds": taken, "psnr": bakelight.evaluate(folder, options.capture, device=options.device).psnr}


def timed_cameras(scene, options):
    """Eight test views, widened or cropped to the frame that the method's paper times."""
    photos, (width, height) = bakelight.read_capture(options.capture, holdout=8).select("test"), FRAMES[scene.method]
    cameras = [photo.camera for photo in photos[:: max(len(photos) // 8, 1)][:8]]
    focals = [camera.fx * width / camera.width for camera in cameras]
    return [
        bakelight.Camera(width, height, f, f, width / 2, height / 2, c.pose)
        for c, f in zip(cameras, focals, strict=True)
    ]


def frames_a_second(draw, cameras):
    """`draw` returns once the pixels are finished."""
    seconds = []
    for camera in [cameras[0], *cameras * 3]:
        start = time.perf_counter()
        draw(camera)
        seconds.append(time.perf_counter() - start)
    return 1 / statistics.median(seconds[1:])


def frame_rate(options):
    """To pixels in the host's memory, and to pixels that stay on the device, as other renderers are timed."""
    scene = bakelight.load(options.out / "made")
    cameras = timed_cameras(scene, options)
    decibels = device_trial.picture_agreement(options.out / "made", options.device)
    with bakelight.on_device(options.device):
        return {
            "passed": min(decibels.values()) >= device_trial.MIN_PICTURE_PSNR,
            "against_cpu_db": decibels,
            "fps": frames_a_second(scene.render, cameras),
            "fps_on_device": frames_a_second(lambda camera: float(scene.draw(camera).depth[0]), cameras),
        }


def svox_frame_rate(options):
    import svox
    import torch

    scene, path = bakelight.load(options.out / "made"), options.out / "tree.npz"
    bakelight.export_scene(scene, path, format="svox", force=True)
    renderer = svox.VolumeRenderer(svox.N3Tree.load(path, map_location="cuda"), step_size=1e-5)

    @torch.no_grad()
    def draw(camera):
        pose = torch.tensor(camera.pose @ OPENGL_AXES, dtype=torch.float32, device="cuda")
        return renderer.render_persp(pose, camera.width, camera.height, camera.fx, fast=True)[0, 0, 0].item()

    return {"fps_on_device": frames_a_second(draw, timed_cameras(scene, options))}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("capture", type=Path, nargs="?")
    parser.add_argument("--psnr", type=float, default=0, help="try longer budgets until this is reached")
    parser.add_argument("--device", default="cuda", help="`emulated` rehearses this script without a GPU")
    parser.add_argument("--out", type=Path)
    options, failed = parser.parse_args(), []
    os.environ[SKIP_VARIABLE] = "1"  # a GPU that would fail the trial is the one whose figures are wanted

    def part(name, measure, *arguments):
        try:
            figures = measure(*arguments, options)
        except ModuleNotFoundError as error:
            figures = {"skipped": str(error)}
        except Exception:
            figures = {"passed": False, "error": traceback.format_exc()}
        print(json.dumps({name: figures}), flush=True)
        failed.extend([name] * (figures.get("passed") is False))
        return figures

    with tempfile.TemporaryDirectory() as scratch, bakelight.on_device(options.device) as device:
        options.out = options.out or Path(scratch)
        options.capture = options.capture or write_demo_capture(options.out / "orrery")
        print(json.dumps({"device": device.description, "capture": options.capture.name}), flush=True)
        for method in BUDGETS:
            part(f"check {method}", check, method)
        pixels = TrainingImages.read(bakelight.read_capture(options.capture, downscale=4))
        method = methods.choose_method(pixels, Settings())[0].name
        for seconds in BUDGETS[method]:
            if part(f"make in {seconds} s", make, seconds).get("psnr", 0) > options.psnr:
                break
        else:
            failed.append(f"reaching {options.psnr} dB")
        part("frame rate", frame_rate)
        if method == "octree":
            part("svox", svox_frame_rate)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()

"""Checks a GPU against the CPU and takes its figures, on one capture, in under eight minutes.

    python benchmarks/gpu.py [CAPTURE] [--psnr 32.95]

With no capture it uses the demo's. Each result is a line of JSON, printed as soon as it is known, and a part that
fails does not stop the others. For an octree, svox's CUDA renderer is timed on the same tree if it can be imported.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
import traceback
from pathlib import Path

import numpy as np

import bakelight
from bakelight import metrics
from bakelight.demo.capture import write_demo_capture
from bakelight.geometry.camera import OPENGL_AXES
from bakelight.pipeline import methods
from bakelight.training.journal import Journal
from bakelight.training.loop import Budget
from bakelight.training.pixels import Pixels
from bakelight.training.settings import Settings
from bakelight.training.state import state_of

LEAST_DECIBELS, LEAST_COSINE = 50, 0.9
BUDGETS = {"octree": (15, 30, 60), "merf": (60, 240)}  # seconds, tried in turn until the PSNR is reached
FRAMES = {"octree": (800, 800), "merf": (1920, 1080)}


def learning_agreement(capture, folder, device):
    """For each stage: the cosine between what one step does to its large arrays on the CPU and on the device."""
    scene, field = bakelight.load(folder), bakelight.load(folder / "field.ckpt")
    method, pixels = (
        methods.making(scene.method),
        Pixels.read(bakelight.read_capture(capture, **scene.about.reading_options())),
    )

    def first_step(stage, name):
        states, journal = [], Journal()

        def note(learner):
            states.append(
                {key: array.astype(np.float32) for key, array in state_of(learner, "").items() if is_learnt(key)}
            )
            journal.stopping = len(states) == 2

        journal.on_step = note
        try:
            with bakelight.on_device(name):
                stage(Settings(), Budget(steps=200, journal=journal), lambda _: None)
        except KeyboardInterrupt:
            return np.concatenate([(states[1][key] - states[0][key]).ravel() for key in states[0]])

    def is_learnt(key):
        return key.endswith(("optimisers/0/values", "lattice.blocks", "lattice.planes", "leaf_arrays/coefficients"))

    stages = {
        "train": lambda *rest: method.train(pixels, field.about, *rest, None),
        "tune": lambda *rest: method.tune(scene, pixels, *rest),
    }
    steps = {name: [first_step(stage, where) for where in ("cpu", device)] for name, stage in stages.items()}
    return {name: float(a @ b / np.linalg.norm(a) / np.linalg.norm(b)) for name, (a, b) in steps.items()}


def picture_agreement(folder, device):
    decibels = {}
    for name in ("scene.bake", "field.ckpt"):
        scene, pictures = bakelight.load(folder / name), []
        for where in ("cpu", device):
            with bakelight.on_device(where):
                pictures.append(scene.render(scene.about.view.camera(256)).rgb)
        decibels[name] = metrics.psnr(*pictures)
    return decibels


def check(method, options):
    """On a small capture, which also compiles the kernels."""
    photos = write_demo_capture(options.out / f"small-{method}", size=96, views=40, outdoors=method == "merf")
    folder = options.out / f"checked-{method}"
    bakelight.make(photos, folder, steps=300, method=method, device=options.device, page=False, force=True)
    pictures, learning = picture_agreement(folder, options.device), learning_agreement(photos, folder, options.device)
    passed = min(pictures.values()) >= LEAST_DECIBELS and min(learning.values()) > LEAST_COSINE
    psnr = bakelight.evaluate(folder, photos, device=options.device).psnr
    return {"passed": passed, "pictures_db": pictures, "step_cosines": learning, "psnr": psnr}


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
    decibels = picture_agreement(options.out / "made", options.device)
    with bakelight.on_device(options.device):
        return {
            "passed": min(decibels.values()) >= LEAST_DECIBELS,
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
        print(json.dumps({"device": device.spoken, "capture": options.capture.name}), flush=True)
        for method in BUDGETS:
            part(f"check {method}", check, method)
        pixels = Pixels.read(bakelight.read_capture(options.capture, downscale=4))
        method = methods.suited_to(pixels, Settings())[0]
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

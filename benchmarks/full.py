"""Runs every scene of the two papers' benchmarks that lies under a folder, by their protocols, and writes a CSV.

    python benchmarks/full.py DATA [--time 10m] [--preset paper]

Scenes are found by their folders' names, at any depth. The same command again goes on where it was stopped.
"""

import argparse
import csv
import os
import sys
from pathlib import Path

import bakelight
from bakelight.compute import current_device
from bakelight.files import atomic_write

SYNTHETIC = ("chair", "drums", "ficus", "hotdog", "lego", "materials", "mic", "ship")
TANKS_AND_TEMPLES = ("barn", "caterpillar", "family", "ignatius", "truck")
OUTDOOR, INDOOR = ("bicycle", "flowers", "garden", "stump", "treehill"), ("room", "counter", "kitchen", "bonsai")
# Each benchmark's scenes, its settings, and the factor by which it shrinks the photos.
PROTOCOLS = {
    "NeRF-synthetic": (SYNTHETIC, {"method": "octree", "basis": "sh16"}, 1),
    "Tanks and Temples": (TANKS_AND_TEMPLES, {"method": "octree", "basis": "sh25"}, 1),
    "mip-NeRF 360 outdoor": (OUTDOOR, {"method": "merf"}, 4),
    "mip-NeRF 360 indoor": (INDOOR, {"method": "merf"}, 2),
}
FULL_SIZE = 2600  # pixels across. Those of mip-NeRF 360 have more, unless they are shrunk already
KEY = ("benchmark", "scene", "preset", "budget")


def scenes_under(root):
    """The first folder of each name."""
    folders = {}
    for parent, children, _ in os.walk(root, followlinks=True):
        children.sort()
        for name in children:
            folders.setdefault(name.lower(), Path(parent, name))
    return [
        (benchmark, name, folders[name])
        for benchmark, (names, *_) in PROTOCOLS.items()
        for name in names
        if name in folders
    ]


def measure(benchmark, capture, folder, options):
    _, settings, factor = PROTOCOLS[benchmark]
    read = bakelight.read_capture(capture, holdout=8)
    downscale = factor if max(read.photos[0].size) > FULL_SIZE else 1
    budget = {"steps": options.steps} if options.steps else {"time": options.time}
    settings = (
        settings | budget | {"preset": options.preset, "holdout": 8, "downscale": downscale, "corrections": False}
    )
    bakelight.make(capture, folder, page=False, **settings)
    scores = bakelight.evaluate(folder, capture, downscale=downscale, lpips=options.lpips, weights=options.weights)
    return {
        "psnr": round(scores.psnr, 3),
        "ssim": round(scores.ssim, 4),
        "lpips": scores.lpips and round(scores.lpips, 4),
        "megabytes": round(bakelight.info(folder)["bytes"] / 1e6, 1),
        "fps": round(1e3 / bakelight.bench(folder, capture, downscale=downscale).ms_per_frame, 1),
        "test_views": len(scores.views),
        "resolution": "x".join(map(str, scores.views[0].resolution)),
        "device": current_device().description,
        "version": scores.version,
    }


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("benchmark-results/full"))
    parser.add_argument("--time", default="10m", help="for each scene")
    parser.add_argument("--steps", type=int, help="in place of a time")
    parser.add_argument("--preset", default="default")
    parser.add_argument("--lpips", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--weights", type=Path, help="a folder with VGG16's model.safetensors")
    options = parser.parse_args(arguments)

    path, budget, failed = options.out / "results.csv", f"{options.steps} steps" if options.steps else options.time, []
    rows = list(csv.DictReader(path.read_text(encoding="utf-8").splitlines())) if path.exists() else []
    if not (scenes := scenes_under(options.data)):
        sys.exit(f"{options.data}: has no folder with the name of one of the papers' scenes")
    for benchmark, name, capture in scenes:
        row = dict(zip(KEY, (benchmark, name, options.preset, budget), strict=True))
        if any(row.items() <= done.items() for done in rows):
            continue
        try:
            rows.append(row | measure(benchmark, capture, options.out / f"{name}-{options.preset}-{budget}", options))
        except bakelight.BakelightError as error:
            print(f"{name}: {error}", file=sys.stderr)
            failed.append(name)
            continue
        print(*rows[-1].values(), sep=", ", flush=True)
        with atomic_write(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, rows[-1])
            writer.writeheader()
            writer.writerows(rows)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()

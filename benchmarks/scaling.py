"""Times every command and call on small and large inputs, which it makes from the demo's scenes. Needs Linux or macOS.

    python benchmarks/scaling.py [--only TABLE ...]

Prints the tables of docs/performance.md on how time and memory grow. A command runs in a process of its own, so its
time includes starting up, but not compiling.
"""

import argparse
import json
import platform
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import faults
import numpy as np
from run import bakelight

from bakelight import bake_field, load, read_capture
from bakelight.demo.capture import write_demo_capture
from bakelight.geometry.rays import camera_rays

KINDS = {"octree": False, "MERF": True}  # and whether its capture is outdoors
STEPS = 300


def capture(out, kind, views, size=200):
    if not (folder := out / f"{kind}-{views}x{size}").exists():
        write_demo_capture(folder, size, views, KINDS[kind])
    return folder


def usual(out, kind):
    """A scene of the size that a few minutes give."""
    if not (folder := out / f"{kind}-usual").exists():
        sizes = ["--resolution", 512] if kind == "octree" else ["--planes", 1024]
        bakelight("make", capture(out, kind, 80, 400), "-o", folder, "--steps", 600, *sizes)
    return folder


def command(*words, **environment):
    _, seconds, memory = bakelight(*words, **environment)
    return f"{seconds:.1f} s, {memory:.1f} GB"


def call(function):
    """The best time of a few, and the memory that it allocates."""
    tracemalloc.start()
    function()
    memory = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    times = []
    while len(times) < 2 or (len(times) < 200 and sum(times) < 1):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return f"{float(f'{1e3 * min(times):.3g}'):,g} ms, {memory / 1e6:,.0f} MB"


def on_photos(out, kind, photos):
    made, every = out / "made", ["--split", "all"]
    return {
        f"`info`, {kind}": command("info", photos),
        f"`make --steps {STEPS}`, {kind}": command("make", photos, "-o", made, "--steps", STEPS, "--force"),
        f"`eval`, {kind}": command("eval", made, photos, *every),
        f"`render`, {kind}": command("render", made, "--cameras", photos, "-o", out / "pictures", *every),
    }


def photos(out):
    for views in (20, 200, 2000):
        cells = [on_photos(out, kind, capture(out, kind, views)) for kind in KINDS]
        yield f"{views:,} photos of 200×200", cells[0] | cells[1]


def large_photos(out):
    for width, height in ((1216, 684), (3840, 2160)):
        enlarged = faults.enlarge(capture(out, "MERF", 20, 400), out / "enlarged", 20, (width, height))
        yield f"20 photos of {width}×{height}", on_photos(out, "MERF", enlarged)


def on_scene(out, scene, photos, formats):
    def written(*words, name):
        return command(*words, "-o", out / name, "--force")

    small = out / "small.bake"
    cells = {
        "`info`": command("info", scene),
        "`bench`": command("bench", scene, "--cameras", photos),
        "`tune --steps 100`": written("tune", scene, photos, "--steps", 100, name="tuned.bake"),
        "`edit --box`": written("edit", scene, "--box=-1,-1,-1,1,1,0.3", name="edited.bake"),
        "`compress`": written("compress", scene, name=small.name),
        "`bench`, compressed": command("bench", small, "--cameras", photos),
        "`render --path orbit`": written("render", scene, "--path", "orbit", "--seconds", 0.5, name="film.mp4"),
    }
    for name in ("page.html", "site", "points.ply", "mesh.glb", *formats):
        form = Path(name).stem.replace("page", "html")
        source = small if form in ("html", "site") else scene
        cells[f"`export --format {form}`"] = written("export", source, "--format", form, name=name)
    return cells


def trees(out):
    field, scene, photos = usual(out, "octree") / "field.ckpt", out / "tree.bake", capture(out, "octree", 80, 400)
    for side in (128, 256, 512, 1024):
        cells = {"`bake`": command("bake", field, "-o", scene, "--resolution", side, "--force")}
        leaves = json.loads(bakelight("info", scene, "--json")[0])["leaves"]
        yield f"{side}³, {leaves / 1e6:.2f} M leaves", cells | on_scene(out, scene, photos, ("svox.npz", "volrend.npz"))


def lattices(out):
    made, photos = out / "lattice", capture(out, "MERF", 80, 400)
    for side in (512, 2048):
        sizes = ["--planes", side, "--grid", side // 4, "--steps", STEPS]
        cells = {
            f"`train --steps {STEPS}`": command("train", photos, "-o", made, *sizes, "--force"),
            "`bake`": command("bake", made / "field.ckpt", "-o", made / "scene.bake", "--force"),
        }
        yield f"Planes of {side}²", cells | on_scene(out, made / "scene.bake", photos, ("merf",))


def calls(out):
    for kind in KINDS:
        folder = usual(out, kind)
        bakelight("compress", folder, "-o", folder / "small.bake")
        scene = load(folder)
        view, cells = scene.about.view, {}
        scene.render(view.camera(8)).image()
        for name in ("scene.bake", "small.bake"):
            opening = partial(lambda file, camera: load(file).render(camera), folder / name, view.camera(8))
            cells[f"`load` and a first pixel{', compressed' * (name != 'scene.bake')}"] = call(opening)
        cells["`save`"] = call(partial(scene.save, out / "saved.bake"))
        for size in ((200, 200), (800, 800), (3840, 2160)):
            camera, words = view.camera(*size), "×".join(map(str, size))
            cells[f"`render`, {words}"] = call(partial(scene.render, camera))
            cells[f"`image`, {words}"] = call(scene.render(camera).image)
        for count, side in {"one": 1, "a million": 1000, "ten million": 3163}.items():
            origin, directions = camera_rays(view.camera(side))
            origins = np.tile(origin.astype(np.float32), (side, side, 1))
            cells[f"`render_rays`, {count}"] = call(partial(scene.render_rays, origins, directions))
        yield kind, cells


def modules(out):
    from bakelight.nn import MerfField, Tree

    for kind, module in zip(KINDS, (Tree, MerfField), strict=True):
        scene = load(usual(out, kind))
        cells, model = {"Making the module": call(partial(module, scene))}, module(scene)
        for count, side in {"one ray": 1, "10,000 rays": 100, "a million rays": 1000}.items():
            rays = camera_rays(scene.about.view.camera(side))
            cells[f"Forward, {count}"] = call(partial(model, *rays))
            cells[f"Forward and backward, {count}"] = call(partial(learn_from, model, rays))
        yield kind, cells | {"`scene()`": call(model.scene)}


def learn_from(model, rays):
    model.zero_grad()
    model(*rays).sum().backward()


def fields(out):
    spent = []

    def shell(points, directions):
        start = time.perf_counter()
        radius = np.sqrt(np.einsum("ni,ni->n", points, points))
        values = 300 * (np.abs(radius - 0.7) < 0.02), 0.5 + points * directions / 2
        spent.append(time.perf_counter() - start)
        return values

    bake_field(shell, [[-1] * 3, [1] * 3], resolution=64)  # compiles
    for side in (64, 128, 256, 512):
        spent.clear()
        start = time.perf_counter()
        leaves = bake_field(shell, [[-1] * 3, [1] * 3], resolution=side).topology.leaf_count
        times = {"`bake_field`": time.perf_counter() - start, "Of that, in the given function": sum(spent)}
        yield f"{side}³, {leaves / 1e6:.2f} M leaves", {row: f"{seconds:.2f} s" for row, seconds in times.items()}


def unposed(out):
    for views in (200, 2000):
        given, found = out / f"unposed-{views}", out / f"posed-{views}"
        given.mkdir(exist_ok=True)
        for number, photo in enumerate(read_capture(capture(out, "MERF", views)).select("train")):
            shutil.copyfile(photo.path, given / f"{number:04}.png")
        timed = command("poses", given, "-o", found, "--force")
        yield f"{views:,} photos of 200×200", {"`poses`": timed, "Placed": f"{len(read_capture(found).photos):,}"}


def machines(out):
    variants = {"All threads": {}, "One thread": {"NUMBA_NUM_THREADS": "1"}}
    if platform.machine() == "x86_64":
        limits = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
        variants["AVX2 only"] = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""} | limits
    for name, environment in variants.items():
        cells = {}
        for kind in KINDS:
            photos = capture(out, kind, 80, 400)
            making = ["make", photos, "-o", out / "made", "--no-page", "--force", "--steps"]
            bakelight(*making, 30, "--downscale", 4, **environment)  # compiles
            cells[f"`make --steps {STEPS}`, {kind}"] = command(*making, STEPS, **environment)
            timed = bakelight("bench", usual(out, kind), "--cameras", photos, "--json", **environment)[0]
            cells[f"A frame of 400×400, {kind}"] = f"{json.loads(timed)['ms_per_frame']:.1f} ms"
        yield name, cells


def starts(out):
    script = "import sys, bakelight; s = bakelight.load(sys.argv[1]); s.render(s.about.view.camera(200)).image()"
    with tempfile.TemporaryDirectory() as cache:
        for name in ("Nothing compiled", "Compiled"):
            cells = {}
            for kind in KINDS:
                words, start = [sys.executable, "-c", script, usual(out, kind)], time.perf_counter()
                subprocess.run(["env", f"NUMBA_CACHE_DIR={cache}", *words], check=True)
                cells[f"From starting Python to a picture, {kind}"] = f"{time.perf_counter() - start:.1f} s"
            yield name, cells


TABLES = {
    table.__name__: table
    for table in (photos, unposed, large_photos, trees, lattices, calls, modules, fields, machines, starts)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES), metavar="TABLE", help=str([*TABLES]))
    parser.add_argument("--out", type=Path, default=Path("benchmark-results/scaling"))
    options = parser.parse_args()
    for kind in KINDS:
        usual(options.out, kind)
    for name in options.only:
        columns = dict(TABLES[name](options.out))
        rows = [[row, *(cells[row] for cells in columns.values())] for row in next(iter(columns.values()))]
        for row in [f"`{name}`", *columns], ["---"] * (len(columns) + 1), *rows:
            print("|", " | ".join(row), "|", flush=True)
        print()


if __name__ == "__main__":
    main()

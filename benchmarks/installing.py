"""Whether a stranger can install it. Both checks need uv and a package index.

    python benchmarks/installing.py resolve
    python benchmarks/installing.py run --python 3.11 --resolution lowest-direct
    python benchmarks/installing.py run --python 3.14

`resolve` asks for wheels alone, for each platform and extra. `run` installs the last commit from its git URL and as a
wheel, outside the checkout. It then runs the demo with no compiler and a read-only environment, and opens the page.
That needs Linux's `unshare`, and Chromium.
"""

import argparse
import io
import itertools
import os
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[1]
PLATFORMS = ("x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "x86_64-pc-windows-msvc", "aarch64-apple-darwin")
PYTHONS = ("3.11", "3.12", "3.13", "3.14")
EXTRAS = ("", "test lint", "cuda12")  # `test` holds all the others
MACOS = "14.0"
RENDER = "import bakelight; scene = bakelight.load('demo'); print(scene.render(scene.about.view.camera(32)).rgb.std())"

# File modes would not stop root.
READ_ONLY = 'while [ "$1" != -- ]; do /bin/mount --bind -o ro "$1" "$1" || exit; shift; done; shift; exec "$@"'


def uv(*arguments: object) -> str:
    return subprocess.check_output(["uv", *map(str, arguments)], text=True)


def resolves(platform: str, python: str, extras: str) -> bool:
    command = ["uv", "pip", "compile", ROOT / "pyproject.toml", "--only-binary", ":all:"]
    command += ["--python-platform", platform, "--python-version", python, *(f"--extra={e}" for e in extras.split())]
    answer = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": MACOS}
    )
    found = " ".join(re.findall(r"^(?:torch|pycolmap|numba-cuda)==\S+", answer.stdout, re.MULTILINE))
    print(f"{platform}, Python {python}, [{extras}]: {found or answer.stderr}\n", end="", flush=True)
    return answer.returncode == 0


def resolve() -> bool:
    with ThreadPoolExecutor(4) as pool:
        return all(list(pool.map(lambda case: resolves(*case), itertools.product(PLATFORMS, PYTHONS, EXTRAS))))


def install(work: Path, python: str, resolution: str) -> Path:
    environment, source = work / "environment", work / "source"
    subprocess.run(["git", "clone", "--quiet", ROOT, source], check=True)
    uv("build", "--quiet", "--python", python, "--out-dir", work, source)
    uv("venv", "--quiet", "--python", python, environment)
    into = "--quiet", "--python", environment
    uv("pip", "install", *into, "--only-binary", ":all:", "--resolution", resolution, "-r", source / "pyproject.toml")
    installed = []
    for origin in (f"git+{source.as_uri()}", *work.glob("*.whl")):
        uv("pip", "install", *into, "--reinstall-package", "bakelight", origin)
        (package,) = environment.glob("lib/*/site-packages/bakelight")
        installed.append({path: path.read_bytes() for path in package.rglob("*") if path.is_file()})
    assert installed[0] == installed[1], "the git URL and the wheel give different files"
    shutil.rmtree(source)
    print(*uv("pip", "freeze", *into[1:]).split(), flush=True)
    return environment


def as_stranger(environment: Path, home: Path, *command: str, home_is_read_only: bool = False) -> str:
    """Run a command that finds nothing but the environment on its path. Returns what it printed."""
    mounts = [environment, *[home] * home_is_read_only]
    done = subprocess.run(
        [
            shutil.which("unshare"),
            "--map-root-user",
            "--mount",
            "/bin/sh",
            "-c",
            READ_ONLY,
            "-",
            *mounts,
            "--",
            *command,
        ],
        cwd=environment.parent,
        env={"PATH": str(environment / "bin"), "HOME": str(home)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def check_page(file: Path) -> None:
    with sync_playwright() as playwright:
        flags = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-background-networking"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 320, "height": 240}, offline=True)
        page.set_default_timeout(300_000)
        page.goto(file.as_uri())
        viewer = page.wait_for_selector("bake-light[state=ready], bake-light[state=error]")
        assert viewer.get_attribute("state") == "ready"
        snapshot = "async (v) => [...new Uint8Array(await (await v.snapshot({ width: 96, height: 96 })).arrayBuffer())]"
        picture = Image.open(io.BytesIO(bytes(viewer.evaluate(snapshot))))
    assert np.asarray(picture.convert("L")).std() > 5, "the page shows a blank picture"


def run(work: Path, python: str, resolution: str, demo_options: list[str]) -> None:
    environment = install(work, python, resolution)
    (home := work / "home").mkdir()
    (empty := work / "empty").mkdir()
    as_stranger(environment, home, "bakelight", "make", "--help")
    print(said := as_stranger(environment, home, "bakelight", "demo", "--no-view", "-o", "demo", *demo_options))
    assert "warning" not in said.lower() and any(home.rglob("*.kernel"))
    print(said := as_stranger(environment, empty, "python", "-c", RENDER, home_is_read_only=True))
    assert said.count("NUMBA_CACHE_DIR") == 1
    check_page(work / "demo/scene.html")
    print("The demo ran, and its page opened.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=["resolve", "run"])
    parser.add_argument("--python", default="3.11", help="a version, or an interpreter")
    parser.add_argument("--resolution", choices=["highest", "lowest-direct"], default="highest")
    parser.add_argument("--method", default="auto", help="the demo's")
    parser.add_argument("--keep", type=Path, help="a new folder to work in, which is left afterwards")
    arguments = parser.parse_args()
    if arguments.check == "resolve":
        raise SystemExit(not resolve())
    with tempfile.TemporaryDirectory() as scratch:
        (work := (arguments.keep or Path(scratch)).resolve()).mkdir(exist_ok=True)
        run(work, arguments.python, arguments.resolution, ["--method", arguments.method])


if __name__ == "__main__":
    main()

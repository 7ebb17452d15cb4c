"""Make a scene from a data set that has poses, score it, and render a view of your own.

python examples/01_make_and_render.py CAPTURE OUT
"""

import sys
from pathlib import Path

import bakelight

capture, out = map(Path, sys.argv[1:])
scene = bakelight.make(capture, out / "made", steps=200, holdout=8, page=False)
print(f"{scene} scores {bakelight.evaluate(scene, capture).psnr:.1f} dB")

view = scene.about.view
camera = bakelight.Camera.looking_at(view.position, view.target, view.up, fov_y=view.fov, width=640, height=480)
frame = scene.render(camera)
frame.image().save(out / "view.png")
print(f"what it shows is {frame.depth[frame.alpha > 0.5].mean():.2f} away")

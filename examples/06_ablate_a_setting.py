"""Train once for each value of a constant, and compare the scores on the test views.

    python examples/06_ablate_a_setting.py CAPTURE OUT

`config={KEY: VALUE}` is Python's form of `--set KEY=VALUE`, so each row is the same as

    bakelight train CAPTURE -o OUT/0.02 --steps 60 --holdout 8 --set octree.train.table_lr=0.02

`bakelight config` lists the keys. With `steps`, every run does the same work, however busy the machine is.
"""

import sys
from pathlib import Path

import bakelight

KEY = "octree.train.table_lr"

capture, out = map(Path, sys.argv[1:])
for value in (0.0002, 0.002, 0.02):
    field = bakelight.train(capture, out / str(value), steps=60, holdout=8, config={KEY: value})
    print(f"--set {KEY}={value}: {bakelight.evaluate(field, capture).psnr:.1f} dB")

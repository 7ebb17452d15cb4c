"""Log a job's losses, learning rate and validation PSNR to TensorBoard.

    python examples/08_log_to_tensorboard.py CAPTURE OUT

It needs `pip install tensorboard`. See the curves with `tensorboard --logdir OUT/logs`.
"""

import sys
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

import bakelight

capture, out = map(Path, sys.argv[1:])


def log(event):
    if isinstance(event, bakelight.Metrics):
        scalars = {f"loss/{name}": value for name, value in event.losses.items()}
        scalars |= {"lr": event.lr, "samples_per_ray": event.samples_per_ray, "psnr": event.validation_psnr}
        for name, value in scalars.items():
            if value is not None:
                writer.add_scalar(f"{event.stage}/{name}", value, event.step)  # each stage counts its own steps
    elif isinstance(event, bakelight.StageFinished):
        print(f"{event.stage} took {event.seconds:.1f} s")


with SummaryWriter(out / "logs") as writer:
    scene = bakelight.make(capture, out / "made", steps=100, holdout=8, page=False, report=log)
    writer.add_image("opening view", scene.render(scene.about.view.camera(256)).rgb, dataformats="HWC")

"""Supervise training with depth maps, by adding a loss of your own.

    python examples/07_depth_loss.py CAPTURE SCENE OUT

Depth maps usually come from a sensor or from stereo. Here they are rendered from SCENE, an earlier scene of the same
capture. They hold the distance along each ray in world units, not the z coordinate, and 0 where that is unknown.
"""

import sys
from pathlib import Path

import numpy as np
import torch

import bakelight

capture, scene, out = map(Path, sys.argv[1:])
reference = bakelight.load(scene)
photos = bakelight.read_capture(capture).select("train")  # in the order that `batch.view` counts
frames = [reference.render(photo.camera) for photo in photos]
depth_maps = np.stack([np.where(frame.alpha > 0.9, frame.depth, 0) for frame in frames])


def depth_loss(batch):
    maps = torch.as_tensor(depth_maps, device=batch.depth.device)
    column, row = (batch.pixel * batch.pixel.new_tensor([maps.shape[2], maps.shape[1]])).long().T
    target = maps[batch.view, row, column]
    # Depth is normalised by alpha, so a nearly clear ray has a depth too, but one that means little.
    weight = (target > 0) * batch.alpha.detach()
    return 0.1 * (weight * (batch.depth - target).abs()).mean()


for name, loss in (("without", None), ("with", depth_loss)):
    field = bakelight.train(capture, out / name, steps=80, loss=loss)
    depths = np.stack([field.render(photo.camera).depth for photo in photos[::8]])
    errors = np.abs(depths - depth_maps[::8])[depth_maps[::8] > 0]
    print(f"{name} the depth maps: a median depth error of {np.median(errors):.4f}")

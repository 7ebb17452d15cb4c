"""What compression tries to preserve when it has no photos: the tree's own pictures."""

import math

import numpy as np

from bakelight.geometry.camera import Camera, some_of, unit
from bakelight.octree.tree.octree import Octree
from bakelight.training.data.images import TrainingImages

_MAX_VIEWS = 100
_MAX_PIXELS = 800 * 800  # of one view


def viewpoints(tree: Octree) -> list[Camera]:
    """The cameras that the tree was trained from, or cameras all round it, no sharper than its leaves need."""
    cameras = [tree.about.trained_on[view].camera for view in some_of(len(tree.about.trained_on), _MAX_VIEWS)]
    if not cameras:
        view = tree.about.view
        distance = np.linalg.norm(np.subtract(view.position, view.target))
        sides = unit(np.random.default_rng(0).normal(size=(_MAX_VIEWS, 3)))
        if tree.ndc is not None:  # it can be seen only from the front
            sides = unit(np.subtract(view.position, view.target) / distance + 0.1 * sides)
        cameras = [
            Camera.looking_at(view.target + distance * side, view.target, view.up, view.fov, 800, 800) for side in sides
        ]
    sharpness = 2 * 2**tree.topology.depth / tree.space.pixels_across(cameras)

    def suitable(camera: Camera) -> Camera:
        zoom = min(1, sharpness, math.sqrt(_MAX_PIXELS / (camera.width * camera.height)))
        return camera.scaled(zoom)

    return [suitable(camera) for camera in cameras]


def own_pictures(tree: Octree) -> TrainingImages:
    return TrainingImages.rendered(tree, viewpoints(tree), transparent=True)

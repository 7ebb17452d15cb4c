"""What compression tries to preserve when it has no photos: the tree's own pictures."""

import math

from bakelight.geometry.camera import Camera
from bakelight.octree.tree.octree import Octree
from bakelight.scene.viewpoints import cameras_around, cameras_in_front, viewpoints
from bakelight.training.data.images import TrainingImages

_MAX_VIEWS = 100
_MAX_PIXELS = 800 * 800  # of one view


def tree_viewpoints(tree: Octree) -> list[Camera]:
    """The cameras that the tree was trained from, or cameras all round it, no sharper than its leaves need."""
    cameras = viewpoints(tree.about, _MAX_VIEWS, cameras_around if tree.ndc is None else cameras_in_front)
    sharpness = 2 * 2**tree.topology.depth / tree.space.pixels_across(cameras)

    def suitable(camera: Camera) -> Camera:
        zoom = min(1, sharpness, math.sqrt(_MAX_PIXELS / (camera.width * camera.height)))
        return camera.scaled(zoom)

    return [suitable(camera) for camera in cameras]


def own_pictures(tree: Octree) -> TrainingImages:
    return TrainingImages.rendered(tree, tree_viewpoints(tree), transparent=True)

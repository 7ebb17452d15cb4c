"""What compression tries to preserve when it has no photos: the tree's own renders."""

import math

from bakelight.geometry.camera import Camera
from bakelight.octree.tree.octree import Octree
from bakelight.scene.viewpoints import cameras_around, cameras_in_front, viewpoints
from bakelight.training.data.images import TrainingImages

_MAX_VIEWS = 100
_MAX_PIXELS = 800 * 800  # of one view


def tree_viewpoints(tree: Octree) -> list[Camera]:
    """The tree's training cameras, or else invented ones, at no higher a resolution than its leaves need."""
    cameras = viewpoints(tree.about, _MAX_VIEWS, cameras_around if tree.ndc is None else cameras_in_front)
    max_zoom = 2 * 2**tree.topology.depth / tree.space.pixels_across(cameras)

    def downscaled(camera: Camera) -> Camera:
        zoom = min(1, max_zoom, math.sqrt(_MAX_PIXELS / (camera.width * camera.height)))
        return camera.scaled(zoom)

    return [downscaled(camera) for camera in cameras]


def reference_images(tree: Octree) -> TrainingImages:
    """Render the tree from its viewpoints, as images to tune on."""
    return TrainingImages.rendered(tree, tree_viewpoints(tree), transparent=True)

"""Exports as MERF's own web viewer reads them, by a plain model of its rules that shares no code with our reader."""

import json
from dataclasses import replace

import numpy as np
import pytest
from lattices import VIEW, random_scene
from PIL import Image
from scipy.ndimage import map_coordinates
from scipy.special import expit

import bakelight
from bakelight.geometry.rays import camera_rays
from bakelight.metrics import psnr


class Viewer:
    def __init__(self, folder):
        self.folder, self.parameters = folder, json.loads((folder / "scene_params.json").read_text())
        (self.planes, self.texel), (self.grid, self.voxel) = (
            (self.parameters[f"{part}_resolution"], self.parameters[f"{part}_voxel_size"])
            for part in ("triplane", "sparse_grid")
        )

    def picture(self, name):
        with Image.open(self.folder / f"{name}.png") as image:
            return np.asarray(image)

    def cube(self, name, side, texel_bytes):
        """Indexed by x, y and z. WebGL refuses a texture whose rows are not aligned to four bytes."""
        assert side * texel_bytes % 4 == 0, f"{name} leaves the page blank"
        return self.picture(name).reshape(side, side, side, -1).swapaxes(0, 2)

    def occupied(self, points):
        """Its cells are counted in the planes' texels, even if the grid is finer."""
        side, size = (self.planes, self.texel) if self.planes > 0 else (self.grid, self.voxel)
        levels = [
            self.cube(f"occupancy_grid_{factor}", -(-side // factor), 1)[
                (*((points + 2) // (size * factor)).astype(int).T, 0)
            ]
            for factor in (8, 16, 32, 64, 128)
        ]
        return np.all(levels, axis=0)

    def values(self, points):
        """The eight raw channels, and whether there is a block."""
        summed, present = np.zeros((len(points), 8)), np.ones(len(points), bool)

        def add(name, places):
            texture = np.concatenate([name(half) for half in ("rgb_and_density", "features")], axis=-1)
            for channel in range(8):
                low, high = self.parameters["range_density" if channel == 3 else "range_features"]
                sampled = map_coordinates(texture[..., channel], places.T[::-1], float, order=1, mode="nearest")
                summed[:, channel] += low + sampled / 255 * (high - low)

        for axis in range(3 * (self.planes > 0)):
            places = np.delete((points + 2) / self.texel - 0.5, axis, axis=1)
            add(
                lambda half, axis=axis: self.picture(f"plane_{half}_{axis}").reshape(self.planes, self.planes, 4),
                places,
            )
        if self.grid > 0:
            blocks, within = np.divmod(np.maximum((points + 2) / self.voxel - 0.5, 0), 8)
            indices = self.cube("sparse_grid_block_indices", self.grid // 8, 3)[tuple(blocks.astype(int).T)]
            slices, present = range(self.parameters["num_slices"]), indices[:, 0] < 255
            add(
                lambda half: np.array([self.picture(f"sparse_grid_{half}_{z:03}") for z in slices]),
                9.0 * indices + within,
            )
        return summed, present

    def specular(self, colour, features, directions):
        turned = directions[:, [0, 2, 1]] * [-1, 1, 1]
        angles = np.hstack([turned * 2**octave for octave in range(4)])
        values = np.hstack([colour, features, turned, np.sin(angles), np.cos(angles), np.ones((len(colour), 2))])
        for layer in range(3):
            weights = np.array(self.parameters[f"{layer}_weights"])
            # Padding a layer to a multiple of four rows, it writes zeros over the biases too.
            biases = np.array(self.parameters[f"{layer}_bias"]) * (len(weights) % 4 == 0)
            values = (np.maximum(values, 0) if layer else values)[:, : len(weights)] @ weights + biases
        return expit(values)

    def render(self, origin, directions, near):
        """On white, with samples evenly spread in disparity beyond the core."""
        ends = near + np.r_[np.linspace(0, 2, 300, endpoint=False), 2 / np.linspace(1, 0.005, 200)]
        world = (origin + directions[:, None] * (ends[1:, None] + ends[:-1, None]) / 2).reshape(-1, 3)
        reach = np.maximum(np.abs(world).max(axis=1, keepdims=True), 1)
        points = world / reach * np.where(np.abs(world) == reach, 2 - 1 / reach, 1)
        raw, present = self.values(points)
        density = (np.exp(raw[:, 3] - 1) * (present & self.occupied(points))).reshape(len(directions), -1)
        transmittance = np.exp(-np.cumsum(np.pad(density * np.diff(ends), ((0, 0), (1, 0))), axis=1))
        summed = (-np.diff(transmittance)[..., None] * expit(raw).reshape(len(directions), -1, 8)).sum(axis=1)
        colour = summed[:, :3] + transmittance[:, -1:]
        return np.minimum(colour + self.specular(colour, summed[:, 4:], directions), 1)


@pytest.mark.parametrize(("planes", "grid"), [(640, 32), (128, 0), (0, 64), (64, 96)])
def test_the_reference_viewer_draws_what_we_do(tmp_path, planes, grid):
    scene = random_scene(planes, grid, step=0.25)  # the model integrates finely too
    scene = scene.with_about(replace(scene.about, background=(1.0, 1.0, 1.0)))
    bakelight.export_scene(scene, tmp_path, format="merf")
    origin, directions = camera_rays(scene.transform.camera(VIEW.camera(12)))
    theirs = Viewer(tmp_path).render(origin, directions.reshape(-1, 3), scene.near).reshape(12, 12, 3)
    assert psnr(theirs.astype(np.float32), scene.render(VIEW.camera(12)).rgb) > 33


def test_an_export_says_that_the_viewer_has_no_background_but_white(tmp_path):
    scene = random_scene()
    with pytest.warns(bakelight.BakelightWarning, match="on white"):
        bakelight.export_scene(replace(scene, occupied=scene.occupied & False), tmp_path, format="merf")

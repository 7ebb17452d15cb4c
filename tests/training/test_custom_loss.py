"""A user's loss, in each of the backward passes and in the papers' trainers."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from emulation import strictly_emulated
from lattices import PLACEMENT, random_scene
from plain import ABOUT, random_cells, tree_of
from torch.nn.functional import huber_loss

from bakelight import BakelightError, Camera
from bakelight.capture.capture import Picture
from bakelight.compute import dense, device_full, device_zeros, to_device, to_host
from bakelight.geometry.ndc import Ndc, Space
from bakelight.geometry.rays import IDENTITY_BOX, Box, camera_rays
from bakelight.merf.paper import config as merf_recipe
from bakelight.merf.paper import networks as merf_networks
from bakelight.merf.paper.field import VirtualGrid
from bakelight.merf.paper.trainer import VirtualGridTrainer
from bakelight.merf.train import tracer as tracing
from bakelight.merf.train.adagrad import TrainableGrid
from bakelight.nn import CustomLoss
from bakelight.octree.field import tracer as field_tracing
from bakelight.octree.field.nerf_sh import NerfShField
from bakelight.octree.field.network import Network
from bakelight.octree.paper.config import DenseExtractConfig, MlpConfig, SgdConfig
from bakelight.octree.paper.field import MlpField
from bakelight.octree.paper.networks import MlpNetworks
from bakelight.octree.paper.sgd import _SgdTrainer
from bakelight.octree.paper.trainer import MlpTrainer
from bakelight.octree.tune import gradients
from bakelight.training.data.images import PixelRays, TrainingImages
from bakelight.training.losses import Losses
from bakelight.training.model.hash_grid import HashGrid
from bakelight.training.model.occupancy import Occupancy

CAMERAS = [Camera.looking_at((x, 0.3, -3), (0, 0, 0), (0, -1, 0), 25, 22, 14) for x in (-0.4, 0.5)]
PHOTOS = np.random.default_rng(0).integers(0, 250, (2, 14, 22, 4), np.uint8)
PHOTOS[0, ..., 3] = 255  # so it has no mask
PIXELS = TrainingImages.of(CAMERAS, lambda view: Picture(PHOTOS[view]), 2)
CORNERS = np.random.default_rng(1).integers(0, (2, 22, 14), (150, 3)).astype(np.int32)
LOSS_WEIGHTS = np.random.default_rng(2).uniform(0.5, 1.5, 150).astype(np.float32)
CUBE = Box.between([-1.2] * 3, [1.2] * 3)
NDC = Ndc(np.eye(3), np.array([0, 0, -3.0]), 1.5, np.array([2.0, 2.0]))


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    monkeypatch.setattr(dense, "_multiplies_bfloat16", lambda _: False)


def prepared(scene, loss, box, pixels=PIXELS, depth_unit=1):
    """The batch, its weights, the built-in losses and the custom one."""
    source, corners = PixelRays(pixels, box, scene.about.background), to_device(CORNERS)
    losses = Losses.of(scene.about.background, alpha=0.25, huber=0.3, min_weight=-1)
    custom = loss and loss.for_batch(source, corners, 0.25, depth_unit=depth_unit)
    return source.batch(corners, 1), to_device(LOSS_WEIGHTS), losses, custom


def random_field(ndc=None):
    random = np.random.default_rng(0)
    network = Network.random(HashGrid.zeros((3, 9, 20), 9), 1, "sh9", random)
    network.grid.table[:] = random.normal(0, 0.7, network.grid.table.shape)
    box = Box.between([-1] * 3, [1] * 3) if ndc else CUBE
    return NerfShField(network, Occupancy.of_grid(random.random((8, 8, 8)) < 0.3), box, 0.02, ABOUT, ndc)


def field_gradient(field, loss):
    (rays, colours), loss_weight, losses, custom = prepared(field, loss, field.space.for_rays)
    tracer = field_tracing.NerfShTracer(to_device(field.network), 1 << 14, field.space)
    assert not len(tracer.trace(to_device(field.occupancy), rays, field.step, device_full((150,), 0.5), keep=True))
    found = [device_zeros(values.shape) for values in field.network.parameters]
    tracer.backward(losses, colours, loss_weight, found, custom)
    return to_host(found[0])


def tree_gradient(tree, loss):
    batch, loss_weight, losses, custom = prepared(tree, loss, tree.space.for_rays)
    records, _ = gradients.record(
        tree.volume, tree.colours, batch, loss_weight, losses, gradients.Records.empty(150, 1), custom
    )
    sums = device_zeros(tree.density.shape), device_zeros(tree.coefficients.shape)
    gradients.add_up(records, batch.rays.directions, tree.colours, *sums)
    return np.concatenate([values.ravel() for values in to_host(sums)])


def merf_gradient(scene, loss):
    placed = replace(PIXELS, cameras=[PLACEMENT.camera(camera) for camera in CAMERAS])
    (rays, colours), loss_weight, losses, custom = prepared(scene, loss, IDENTITY_BOX, placed, PLACEMENT.radius)
    tracer = tracing.MerfTracer(TrainableGrid(scene.triplanes, 1 << 15), to_device(scene.deferred))
    assert not len(tracer.trace(to_device(scene.march_params), rays, device_full((150,), 0.5), keep=True))
    tracer.backward(losses, colours, device_full((150, 4), 1), loss_weight, 7, custom)
    # Summed by ray, since the samples' order depends on the device.
    values, ray = to_host((tracer.samples.values[: tracer.sample_count], tracer.samples.ray[: tracer.sample_count]))
    return np.array([values[ray == index].sum(axis=0) for index in range(150)])


METHODS = {
    "field": (random_field, field_gradient),
    "field in NDC": (lambda: random_field(NDC), field_gradient),
    "tree": (lambda: tree_of(random_cells(1, 5), dtype=np.float32), tree_gradient),
    "merf": (random_scene, merf_gradient),
}
each_method = pytest.mark.parametrize(("make", "gradient"), METHODS.values(), ids=METHODS)


def built_in(batch):
    known = ~batch.target_alpha.isnan()
    alpha = huber_loss(batch.alpha[known], batch.target_alpha[known], "sum", 0.3)
    return (huber_loss(batch.colour, batch.target, "sum", 0.3) + 0.25 * alpha) / len(known)


def log_depth(batch):
    return batch.depth.log1p().mean()


def assert_close(got, expected, share=1e-3):
    assert np.linalg.norm(got - expected) < share * np.linalg.norm(expected)


@each_method
def test_the_built_in_loss_written_in_pytorch_replaces_it_or_doubles_it(make, gradient):
    scene = make()
    expected = gradient(scene, None)
    assert_close(gradient(scene, CustomLoss(built_in, photometric=0)), expected)
    assert_close(gradient(scene, CustomLoss(built_in)), 2 * expected)


@each_method
def test_a_batch_tells_the_pixels_and_their_depths_in_the_world(make, gradient):
    scene, batches = make(), []
    gradient(scene, loss := CustomLoss(lambda batch: batches.append(batch) or log_depth(batch)))
    (batch,), (view, column, row) = batches, CORNERS.T
    assert batch.progress == 0.25 and loss.latest == log_depth(batch).item() and batch.view.tolist() == view.tolist()
    np.testing.assert_allclose(batch.pixel, (CORNERS[:, 1:] + 0.5) / (22, 14), rtol=1e-6)
    photo = PHOTOS[view, row, column] / 255
    np.testing.assert_allclose(batch.target_alpha, np.where(view == 0, np.nan, photo[:, 3]), rtol=1e-5)
    np.testing.assert_allclose(batch.target[view == 0], photo[view == 0, :3], rtol=1e-5)
    expected = np.stack([scene.render(camera).depth for camera in CAMERAS])[view, row, column]
    assert np.mean(np.isclose(batch.depth.detach(), expected, rtol=2e-3)) > 0.97 and expected.any()


@each_method
def test_a_gpus_layout_gives_the_same_gradient(make, gradient):
    loss = CustomLoss(lambda batch: log_depth(batch) + (batch.colour * batch.pixel[:, :1]).mean())
    expected, scene = gradient(make(), loss), make()
    with strictly_emulated():
        found = gradient(scene, loss)
    assert_close(found, expected, 0.02)


@pytest.mark.parametrize("ndc", [None, NDC], ids=["in the world", "in NDC"])
def test_the_fields_gradient_of_depth_matches_finite_differences(ndc):
    field = random_field(ndc)
    gradient = field_gradient(field, CustomLoss(log_depth, photometric=0))
    step, table = gradient / np.abs(gradient).max() * 0.02, field.network.grid.table
    directions = np.stack([camera_rays(camera)[1] for camera in CAMERAS])[CORNERS[:, 0], CORNERS[:, 2], CORNERS[:, 1]]
    origins, losses = np.array([camera.position for camera in CAMERAS])[CORNERS[:, 0]], []
    for sign in (1, -2):
        table += sign * step
        losses.append(np.log1p(replace(field).render_rays(origins, directions).depth.astype(float)) @ LOSS_WEIGHTS)
    assert (losses[0] - losses[1]) / 2 / (gradient * step).sum() == pytest.approx(1, abs=0.02)


def test_squares_of_pixels_are_listed_as_their_rays_are():
    source, corners = PixelRays(PIXELS, IDENTITY_BOX, (1, 1, 1)), np.array([[0, 4, 8], [0, 20, 12]], np.int32)
    pixel = CustomLoss(log_depth).for_batch(source, corners, 0, side=4).pixel
    column, row = (pixel.numpy() * (22, 14)).astype(int).T
    np.testing.assert_allclose(source.batch(corners, 4).colours[:, :3], PHOTOS[0, row, column, :3] / 255, rtol=1e-5)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda batch: batch.depth, r"shape \(150,\)"),
        (lambda batch: batch.depth.mean().item(), "float"),
        (lambda batch: None, "NoneType"),
        (lambda batch: batch.depth.detach().mean(), "no gradient"),
        (lambda batch: torch.ones((), requires_grad=True), "no gradient"),
        (lambda batch: (batch.alpha - batch.target_alpha).mean(), "returned nan"),
        (lambda batch: (0 * batch.alpha).sqrt().mean(), "in its gradient"),
        ("depth", "Give a function"),
    ],
)
def test_a_bad_loss_gets_a_clear_error(function, message):
    with pytest.raises(BakelightError, match=message):
        tree_gradient(METHODS["tree"][0](), CustomLoss(function))


def train_mlps(loss):
    recipe = MlpConfig(frequencies=2, layers=2, width=16, skip=2, coarse_samples=8, fine_samples=8, rays_per_step=64)
    recipe = replace(recipe, lr=(1e-3, 1e-3), sparsity_points=8)
    units = Box(np.full(3, 1.3), np.zeros(3))
    field = MlpField(
        MlpNetworks(recipe, "sh4", np.random.default_rng(0)), units, Space(CUBE), DenseExtractConfig(), ABOUT
    )
    return stepped(MlpTrainer(field, PIXELS, 0, loss))


def train_virtual_lattice(loss):
    encoder = merf_recipe.HashEncoderConfig(2, 32, 8)
    recipe = merf_recipe.VirtualGridConfig(planes=64, grid=32, field=encoder, proposal=encoder, intervals=(16, 16))
    recipe = replace(recipe, rays_per_step=64, micro_batches=1, sparsity_points=8)
    field = VirtualGrid(merf_networks.MerfNetworks(recipe, np.random.default_rng(0)), PLACEMENT, ABOUT)
    return stepped(VirtualGridTrainer(field, PIXELS, 0, loss))


def stepped(trainer):
    for _ in range(6):
        trainer.step(0.1)
    return trainer.snapshot()


def tune_tree(loss):
    tree = tree_of(random_cells(1, 5), dtype=np.float32)
    return stepped(_SgdTrainer(tree, PIXELS, SgdConfig(), 1, loss))


@pytest.mark.parametrize("train", [train_mlps, train_virtual_lattice, tune_tree])
def test_the_papers_trainers_follow_a_loss_on_depth(train):
    nearer, further = CustomLoss(log_depth, 0), CustomLoss(lambda batch: -log_depth(batch), 0)
    near, far = (
        np.stack([scene.render(camera).depth for camera in CAMERAS]) for scene in map(train, (nearer, further))
    )
    hit = (near > 0) & (far > 0)
    assert np.mean(near[hit] < far[hit]) > 0.75
    assert nearer.latest == pytest.approx(np.log1p(near).mean(), rel=0.15)  # so the batch's depths were in the world

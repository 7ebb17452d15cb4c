"""`--preset paper`, on a reduced problem."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from emulation import strictly_emulated

import bakelight
from bakelight.compute import aligned_zeros
from bakelight.merf.grid.sampling import evaluate_triplanes
from bakelight.merf.paper import histograms
from bakelight.merf.paper.bake import materialise
from bakelight.merf.paper.config import HashEncoderConfig, VirtualGridConfig
from bakelight.merf.paper.histograms import Histogram
from bakelight.merf.paper.stages import principal_transform
from bakelight.training.stage import Context

NETWORKS = {
    "planes": 128,
    "grid": 32,
    "field": {"levels": 6, "finest_resolution": 256, "log2_table_size": 13},
    "proposal": {"levels": 3, "finest_resolution": 48, "log2_table_size": 11},
    "intervals": (16, 16, 12),
    "rays_per_step": 512,
    "micro_batches": 2,
    "sparsity_points": 256,
}
REDUCED = {"merf.train": NETWORKS}


@pytest.fixture(scope="module")
def folder(garden, tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    bakelight.make(garden, folder, steps=120, preset="paper", config=REDUCED, downscale=2, page=False)
    return folder


def test_it_learns_and_bakes_to_much_the_same_pictures(folder, garden):
    trained, baked = (
        bakelight.evaluate(folder / name, garden, downscale=2).psnr for name in ("field.ckpt", "scene.bake")
    )
    assert trained > 18 and baked == pytest.approx(trained, abs=0.7)
    assert bakelight.load(folder).about.background == (0.5, 0.5, 0.5)


def test_the_trained_and_the_baked_field_agree_at_any_point(folder):
    field, points, raw = bakelight.load(folder / "field.ckpt"), aligned_zeros((3, 4096)), aligned_zeros((4096, 8))
    points[:] = np.random.default_rng(0).random(points.shape)
    points[0, :50], points[1, 50:100] = 0.001, 0.999
    evaluate_triplanes(4096, materialise(field, Context()).triplanes, points, 0, raw)
    stored, expected = raw[:, 3] > -100, field.networks.raw_at(torch.from_numpy(points.T)).detach().numpy()
    assert stored.mean() > 0.05
    assert np.abs(raw - expected)[stored].max() < 0.11 and np.abs(raw - expected)[stored].mean() < 1e-4


def test_the_settings_and_schedules_are_the_published_ones():
    recipe = VirtualGridConfig()
    assert (recipe.planes, recipe.grid, recipe.intervals, recipe.rays_per_step, recipe.micro_batches) == (
        2048,
        512,
        (64, 64, 32),
        65536,
        8,
    )
    assert (recipe.field, recipe.proposal) == (
        HashEncoderConfig(20, 8192, 21, 16, 2),
        HashEncoderConfig(10, 512, 16, 16, 2),
    )
    assert (recipe.charbonnier_epsilon, recipe.interlevel_weight, recipe.distortion_weight) == (1e-3, 1, 0.01)
    assert (recipe.sparsity_weight, recipe.weight_decay) == (0.01, 0.03)
    assert (recipe.sparsity_points, recipe.betas, recipe.max_gradient_norm) == (2**17, (0.9, 0.99), 0.001)
    assert [recipe.lr_at(step / 25_000) for step in (0, 100, 25_000)] == pytest.approx([1e-4, 0.01 * 0.1**0.004, 1e-3])
    steps = (9_999, 10_000, 15_000, 20_000, 25_000)
    assert [recipe.min_alpha_at(step / 25_000) for step in steps] == pytest.approx(
        [0, 5e-4, 5e-4 * 10**0.5, 5e-3, 5e-3]
    )
    np.testing.assert_allclose(histograms.distances(torch.tensor([0, 4 / 9, 1]), 0.2, 1e6), [0.2, 1, 1e6], rtol=1e-4)


def test_the_cameras_fill_the_core_with_their_least_spread_upwards(garden):
    cameras = [photo.camera for photo in bakelight.read_capture(garden).photos]
    transform = principal_transform(cameras)
    assert np.abs(transform.points([camera.position for camera in cameras])).max() == pytest.approx(1)
    assert transform.rotation[1] == pytest.approx((0, 0, 1), abs=0.1) and np.linalg.det(transform.rotation) > 0


def test_resampling_follows_the_weights_and_the_interlevel_loss_punishes_only_too_little():
    edges = torch.tensor([[0, 0.2, 0.3, 1]])
    peaked, flat = Histogram(edges, torch.tensor([[0.05, 0.9, 0.05]])), Histogram(edges, torch.full((1, 3), 0.3))
    drawn = histograms.resampled_edges(peaked, 40, 1, torch.tensor([0.5]))
    assert (drawn.diff() > 0).all() and ((drawn > 0.2) & (drawn < 0.3)).sum() in (35, 36, 37)
    wider = histograms.dilated(peaked, 0.05)
    assert wider.weights[(wider.edges[:, :-1] > 0.149) & (wider.edges[:, 1:] < 0.351)].sum() > 0.94
    assert histograms.interlevel_loss(peaked, peaked) == pytest.approx(0, abs=1e-9)
    assert histograms.interlevel_loss(peaked, flat) == pytest.approx(0.6**2 / 0.9 / 3)


def test_a_checkpoint_with_an_absurd_recipe_is_refused(folder, tmp_path):
    field = bakelight.load(folder / "field.ckpt")
    field.networks.config = replace(field.networks.config, intervals=(10**9, 8))
    field.save(tmp_path / "bad.ckpt")
    with pytest.raises(bakelight.BakelightError, match="out of range"):
        bakelight.load(tmp_path / "bad.ckpt")


def test_it_runs_in_a_gpus_memory(garden, tmp_path):
    settings = {"steps": 4, "preset": "paper", "config": REDUCED, "downscale": 2}
    on_cpu = bakelight.train(garden, tmp_path / "cpu", **settings)
    camera = on_cpu.about.view.camera(12)
    with strictly_emulated():
        emulated = bakelight.train(garden, tmp_path / "emulated", **settings)
        assert bakelight.bake(tmp_path / "emulated", tmp_path / "baked").occupied.any()
    np.testing.assert_allclose(emulated.render(camera).rgb, on_cpu.render(camera).rgb, atol=0.002)

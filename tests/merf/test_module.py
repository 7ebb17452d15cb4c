"""`bakelight.nn.MerfField`, and the research options of training."""

import numpy as np
import plain
import pytest
import torch
from continuous import train_continuous
from emulation import strictly_emulated
from lattices import PLACEMENT, close_but_for_few, random_rays, random_scene

import bakelight
from bakelight.geometry.compositing import MIN_TRANSMITTANCE
from bakelight.geometry.contraction import warp
from bakelight.merf import module
from bakelight.merf.train.adagrad import TrainableGrid
from bakelight.merf.train.tracer import MerfTracer
from bakelight.nn import MerfField
from bakelight.training.losses import NO_UPSTREAM, Losses

SHAPES = {"both": {}, "planes": {"grid": 0}, "grid": {"planes": 0, "grid": 64}}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_it_renders_the_scene_and_its_gradient_matches_finite_differences(shape):
    scene, rays = random_scene(**shape), random_rays(3000)
    field, upstream = MerfField(scene), torch.tensor(np.random.default_rng(0).normal(size=(3000, 4))) * 1e-9
    assert close_but_for_few(field(*rays).detach().numpy(), scene.render_rays(*rays).pixels, 1e-4, share=0.002)
    for values, size in ((field.planes, 2), (field.blocks, 2), (field.deferred, 0.003)):
        if values.numel():
            slope = plain.slope_ratio(lambda: (field(*rays) * upstream).sum(), values, size)
            assert slope == pytest.approx(1, abs=0.05)


def test_depth_is_the_frames_and_its_gradient_matches_finite_differences():
    scene, rays = random_scene(), random_rays(3000)
    field, expected = MerfField(scene), scene.render_rays(*rays).depth
    assert close_but_for_few(np.log1p(field(*rays, depth=True).depth.detach().numpy()), np.log1p(expected), 1e-4)
    for values in (field.planes, field.blocks):
        slope = plain.slope_ratio(lambda: field(*rays, depth=True).depth.double().log1p().sum(), values, 2)
        # Finite differences also see samples cross the thresholds for faintness and for stopping.
        assert slope == pytest.approx(1, abs=0.1)


def test_the_samples_gradient_of_depth_matches_autograd():
    scene, count, rays = random_scene(), 60, PLACEMENT.rays(*random_rays(60))
    source, raw = TrainableGrid(scene.triplanes, 1 << 14), np.empty((1 << 14, 8), np.float32)
    tracer, ones = MerfTracer(source, scene.deferred), np.ones((count, 4), np.float32)
    assert not len(tracer.trace(scene.march_params, rays, np.full(count, 0.5, np.float32), keep=True))
    samples, total = tracer.samples, tracer.sample_count
    source.evaluate(0, total, raw)
    grad_depth, loss_weight = np.random.default_rng(0).normal(size=(2, count)).astype(np.float32)
    losses = Losses.of((1, 1, 1), alpha=0, photometric=0)
    tracer.backward(losses, ones, ones, loss_weight, 7, extra=NO_UPSTREAM._replace(depth=grad_depth))

    raw = torch.tensor(raw[:total]).double().requires_grad_()
    for ray, (origin, direction) in enumerate(zip(*rays, strict=True)):
        own = np.flatnonzero(samples.ray[:total] == ray)
        points = warp(samples.points[:, own].T * 4 - 2, direction).uncontracted
        tau = (raw[own, 3] - 1).exp() * torch.tensor(warp(points, direction).stretch * scene.march_params.step)
        tau = torch.where(tau > 12, tau * 12 / tau.detach(), tau) * (-torch.expm1(-tau) > source.min_alpha)
        weights = plain.composite(tau, raw[own, :3], MIN_TRANSMITTANCE)[1]
        depth = weights @ torch.tensor((points - origin) @ direction).double() / weights.sum().clamp_min(1e-20)
        (float(loss_weight[ray] * grad_depth[ray]) * depth).backward()
    assert np.linalg.norm(samples.values[:total] - raw.grad.numpy()) < 0.005 * raw.grad.norm()


def test_functional_call_takes_values_and_gradients_from_the_given_tensors():
    plain.check_functional_call(MerfField(random_scene()), random_rays(100))


def test_any_layout_and_any_number_of_samples_give_the_same_gradient(monkeypatch):
    field, rays = MerfField(random_scene()), [torch.tensor(vectors) for vectors in random_rays(1500)]

    def gradients():
        rgba, depth = field(*rays, depth=True)
        return torch.autograd.grad(rgba.sum() + depth.log1p().sum(), list(field.parameters()))

    expected = gradients()
    monkeypatch.setattr(module, "_SAMPLES", 1 << 12)
    with strictly_emulated():
        found = gradients()
    assert all((a - b).norm() < 0.01 * b.norm() for a, b in zip(found, expected, strict=True))


def test_an_unchanged_field_gives_back_its_bytes():
    scene = random_scene()
    assert MerfField(scene).scene().to_bytes() == scene.to_bytes()


def test_without_quantisation_aware_training_baking_rounds_floats(garden, tmp_path):
    bakelight.make(garden, tmp_path, steps=200, quantisation_aware=False, page=False)
    field, scene = (bakelight.load(tmp_path / name) for name in ("field.ckpt", "scene.bake"))
    assert (field.triplanes.blocks % 1).mean() > 0.01 and scene.triplanes.blocks.dtype == np.uint8
    assert 22 < bakelight.evaluate(scene, garden).psnr == pytest.approx(bakelight.evaluate(field, garden).psnr, abs=0.3)


def test_the_continuous_field_learns_under_either_contraction(garden):
    scores = [
        bakelight.evaluate(train_continuous(garden, spherical, steps=120), garden).psnr for spherical in (False, True)
    ]
    assert scores[0] != scores[1] and min(scores) > 22

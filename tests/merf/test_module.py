"""`bakelight.nn.MerfField`, and the research options of training."""

import numpy as np
import pytest
import torch
from continuous import train_continuous
from emulation import strictly_emulated
from lattices import close_but_for_few, random_rays, random_scene

import bakelight
from bakelight.merf import module
from bakelight.nn import MerfField

SHAPES = {"both": {}, "planes": {"grid": 0}, "grid": {"planes": 0, "grid": 64}}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_it_renders_the_scene_and_its_gradient_matches_finite_differences(shape):
    scene, rays = random_scene(**shape), random_rays(3000)
    field, upstream = MerfField(scene), torch.tensor(np.random.default_rng(0).normal(size=(3000, 4))) * 1e-9
    assert close_but_for_few(field(*rays).detach().numpy(), scene.render_rays(*rays).pixels, 1e-4, share=0.002)
    (field(*rays) * upstream).sum().backward()
    for values, size in ((field.planes, 2), (field.blocks, 2), (field.deferred, 0.003)):
        if values.numel():
            step, losses = values.grad / values.grad.abs().max() * size, []
            for sign in (1, -2):
                values.data += sign * step
                losses.append((field(*rays).detach() * upstream).sum())
            values.data += step
            assert float((losses[0] - losses[1]) / 2 / (values.grad * step).sum()) == pytest.approx(1, abs=0.05)


def test_any_layout_and_any_number_of_samples_give_the_same_gradient(monkeypatch):
    field, rays = MerfField(random_scene()), [torch.tensor(vectors) for vectors in random_rays(1500)]
    expected = torch.autograd.grad(field(*rays).sum(), list(field.parameters()))
    monkeypatch.setattr(module, "_SAMPLES", 1 << 12)
    with strictly_emulated():
        found = torch.autograd.grad(field(*rays).sum(), list(field.parameters()))
    assert all((a - b).norm() < 0.01 * b.norm() for a, b in zip(found, expected, strict=True))


def test_an_unchanged_field_gives_back_its_bytes():
    scene = random_scene()
    assert MerfField(scene).scene().to_bytes() == scene.to_bytes()


def test_without_quantisation_aware_training_baking_rounds_floats(garden, tmp_path):
    bakelight.make(garden, tmp_path, steps=200, quantisation_aware=False, page=False)
    field, scene = (bakelight.load(tmp_path / name) for name in ("field.ckpt", "scene.bake"))
    assert (field.lattice.planes % 1).mean() > 0.01 and scene.lattice.planes.dtype == np.uint8
    assert 22 < bakelight.evaluate(scene, garden).psnr == pytest.approx(bakelight.evaluate(field, garden).psnr, abs=0.3)


def test_the_continuous_field_learns_under_either_contraction(garden):
    scores = [
        bakelight.evaluate(train_continuous(garden, spherical, steps=120), garden).psnr for spherical in (False, True)
    ]
    assert scores[0] != scores[1] and min(scores) > 22

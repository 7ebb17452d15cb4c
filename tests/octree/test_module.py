"""`bakelight.nn.Tree`."""

from dataclasses import replace

import numpy as np
import plain
import pytest
import torch
from emulation import strictly_emulated
from plain import BOX, random_cells, rays_into, tree_of
from torch.func import functional_call
from torch.utils.checkpoint import checkpoint

import bakelight
from bakelight import BakelightError
from bakelight.geometry.camera import unit
from bakelight.geometry.ndc import Ndc
from bakelight.geometry.rays import Box
from bakelight.nn import Tree

BOUNDS = ((-1, -2, 0), (1, 2, 1))


@pytest.fixture
def tree():
    return Tree(tree_of(random_cells(1, 5), tau=2))


def test_the_gradient_of_any_loss_matches_autograd_however_small_it_is(tree):
    rays, scene = rays_into(BOX, 30), tree.scene()
    upstream = torch.tensor(np.random.default_rng(0).normal(size=(30, 4))) * torch.logspace(-12, 3, 30)[:, None]
    values = [parameter.detach().double().requires_grad_() for parameter in tree.parameters()]
    pixels, expected = tree(*rays), plain.render(scene, *rays, *values)[0]
    np.testing.assert_allclose(pixels.detach(), expected.detach(), atol=1e-3)
    for part in (slice(10), slice(30)):
        found = torch.autograd.grad((pixels * upstream)[part].sum(), list(tree.parameters()), retain_graph=True)
        for got, wanted in zip(
            found, torch.autograd.grad((expected * upstream)[part].sum(), values, retain_graph=True), strict=True
        ):
            assert (got - wanted).norm() < 0.005 * wanted.norm()


@pytest.mark.parametrize(
    ("cells", "tau"),
    [(random_cells(1, 5), 0.5), (random_cells(2, 4), 6), (np.arange(8**6, 2 * 8**6), 0.02)],
    ids=["translucent", "rays that stop", "more hits than the queue holds"],
)
def test_depth_and_its_gradient_match_autograd(cells, tau):
    tree, rays = Tree(tree_of(cells, basis=1, tau=tau)), rays_into(BOX, 21)
    upstream, density = torch.tensor(np.random.default_rng(0).normal(size=21)), tree.density.detach().double()
    expected = plain.render(tree.scene(), *rays, density.requires_grad_())[1]
    rgba, depth = tree(*rays, depth=True)
    assert torch.equal(rgba, tree(*rays))
    np.testing.assert_allclose(depth.detach(), expected.detach(), atol=2e-3)
    (depth @ upstream.float() + expected @ upstream).backward()
    assert (tree.density.grad - density.grad).norm() < 0.005 * density.grad.norm()
    assert not tree.coefficients.grad.any()


def test_the_gradient_of_depth_in_ndc_matches_finite_differences():
    ndc, random = Ndc(np.eye(3), np.array([5.0, -3, 1]), 2.0, np.array([1.5, 2.0])), np.random.default_rng(0)
    tree = Tree(replace(tree_of(random_cells(1, 5)), ndc=ndc, box=Box.between([-1] * 3, [1] * 3)), stop_light=0)
    rays = ndc.centre + random.normal(0, 0.2, (200, 3)), unit(random.normal([0, 0, 1], 0.2, (200, 3)))
    np.testing.assert_allclose(tree(*rays, depth=True).depth.detach(), tree.scene().render_rays(*rays).depth, rtol=1e-2)
    slope = plain.slope_ratio(lambda: tree(*rays, depth=True).depth.log1p().sum(), tree.density, 0.05)
    assert slope == pytest.approx(1, abs=0.01)


def test_functional_call_takes_values_and_gradients_from_the_given_tensors(tree):
    plain.check_functional_call(tree, rays_into(BOX, 40))


def test_there_is_no_second_derivative(tree):
    (gradient,) = torch.autograd.grad(tree(*rays_into(BOX, 9)).sum(), tree.density, create_graph=True)
    with pytest.raises(BakelightError, match="second derivative"):
        gradient.sum().backward()


def test_the_gradient_is_the_same_under_checkpointing(tree):
    rays = [torch.tensor(vectors) for vectors in rays_into(BOX, 30)]
    expected, found = (
        torch.autograd.grad(pixels.square().sum(), tree.coefficients)[0]
        for pixels in (tree(*rays), checkpoint(tree, *rays, use_reentrant=False))
    )
    assert expected.any() and torch.equal(found, expected)


def test_a_gpus_layout_gives_the_same_gradient(tree):
    rays = [torch.tensor(vectors) for vectors in rays_into(BOX, 200)]

    def gradients():
        rgba, depth = tree(*rays, depth=True)
        return torch.autograd.grad(rgba.square().sum() + depth.sum(), list(tree.parameters()))

    expected = gradients()
    with strictly_emulated():
        found = gradients()
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-3)


def test_queries_read_what_was_assigned_and_pass_gradients(tree):
    centres, leaves = tree.points_in_leaves(), torch.arange(len(tree.density))
    assert torch.equal(tree.leaves_at(centres), leaves)
    assert torch.equal(tree.leaves_at(tree.points_in_leaves((0.01, 0.99, 0.5))), leaves)
    tree.assign(centres[:5], density=[1, 2, 3, 4, 5], coefficients=0.25)
    density, coefficients = tree.query(torch.cat([centres[:5], torch.full((1, 3), 1e9)]))
    assert density.tolist() == [1, 2, 3, 4, 5, 0] and coefficients.mean(dim=(1, 2)).tolist() == [0.25] * 5 + [0]
    density.sum().backward()
    assert torch.equal(tree.density.grad, (leaves < 5).float())


@pytest.mark.parametrize("chosen", [True, "some"])
def test_refining_keeps_the_picture_and_merging_restores_the_shape(tree, chosen):
    rays, levels = rays_into(BOX, 300), tree.levels
    before, flags = tree(*rays).detach(), torch.ones_like(levels, dtype=bool) if chosen is True else levels == 5
    tree.refine(True if chosen is True else flags)
    assert len(tree.density) == len(levels) + 7 * flags.sum()
    torch.testing.assert_close(tree(*rays).detach(), before, atol=0.012, rtol=0)
    tree.merge(True if chosen is True else tree.levels == 6)
    assert torch.equal(tree.levels, levels)


def test_pruning_what_a_camera_does_not_see_leaves_its_picture(tree):
    tree.density.data *= 20
    camera, count = tree.about.view.camera(64), len(tree.density)
    before = tree.render(camera).detach()
    tree.prune(~tree.seen([camera]))
    assert 0 < len(tree.density) < 0.8 * count and (tree.render(camera) - before).abs().mean() < 1e-3
    tree.prune(True)
    tree.merge()
    assert tree.render(camera)[..., 3].max() == 0 and tree.query([0, 0, 0])[0] == 0


def test_a_dense_grid_becomes_leaves_in_its_own_places(tmp_path):
    random = np.random.default_rng(0)
    density, coefficients = random.normal(size=(8, 8, 8)), random.normal(size=(8, 8, 8, 3, 4))
    Tree.from_grid(density, torch.tensor(coefficients), BOUNDS).save(tmp_path / "grid.bake")
    centres = BOUNDS[0] + (np.moveaxis(np.indices((8, 8, 8)), 0, -1) + 0.5) / 8 * np.ptp(BOUNDS, axis=0)
    found = Tree(bakelight.load(tmp_path / "grid.bake")).query(centres)
    np.testing.assert_allclose(found[0].detach(), density.clip(0), atol=0.002)
    np.testing.assert_allclose(found[1].detach(), coefficients * (density > 0)[..., None, None], atol=0.002)


@pytest.mark.parametrize(("name", "error"), [("sh25", 1e-4), ("sg25", 0.02)])
def test_a_larger_basis_keeps_the_picture(tree, name, error):
    rays = rays_into(BOX, 300)
    before = tree(*rays).detach()
    tree.change_basis(name)
    assert tree.basis.name == name and (tree(*rays) - before).abs().max() < error


@pytest.mark.parametrize(
    "misuse",
    [
        lambda tree: tree([0, 0, 0], [[0, 0, 0]]),
        lambda tree: tree([0, 0, np.nan], [[0, 0, 1]]),
        lambda tree: tree(np.zeros((2, 3)), np.ones((3, 3))),
        lambda tree: tree.double()([0, 0, 0], [[0, 0, 1]]),
        lambda tree: functional_call(tree, {"density": torch.ones(3)}, ([0, 0, 0], [0, 0, 1])),
        lambda tree: tree.refine([0, 1]),
        lambda tree: tree.assign([99, 0, 0], density=1),
        lambda tree: (tree.density.data.fill_(np.nan), tree.scene()),
        lambda tree: (tree([0, 0, 0], [0, 0, 1]).sum(), tree.refine())[0].backward(),
        lambda _: Tree.from_grid(np.ones((6, 6, 6)), np.ones((6, 6, 6, 3, 1)), BOUNDS),
        lambda _: Tree.from_grid(np.ones((4, 4, 4)), np.ones((4, 4, 4, 3, 1)), BOUNDS[::-1]),
        lambda _: Tree("scene.bake"),
    ],
)
def test_misuse_gets_a_clear_error(tree, misuse):
    with pytest.raises(BakelightError):
        misuse(tree)


def test_a_field_first_rendered_in_inference_mode_renders_outside_it(made):
    field = bakelight.load(made / "field.ckpt")
    with torch.inference_mode():
        first = field.render(field.about.view.camera(16))
    assert (field.render(field.about.view.camera(16)).pixels == first.pixels).all()

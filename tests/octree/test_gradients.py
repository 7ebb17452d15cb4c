import numpy as np
import plain
import pytest
import torch
from plain import BOX, random_cells, rays_into, tree_of

from bakelight.compute import dense
from bakelight.geometry.harmonics import CONSTANT_HARMONIC, basis_at
from bakelight.geometry.rays import Box, rays_in
from bakelight.octree.field.kernels import DENSITY_SHIFT, FIELD_MIN_TRANSMITTANCE
from bakelight.octree.field.network import Network
from bakelight.octree.field.tracer import NerfShTracer
from bakelight.octree.tune import gradients
from bakelight.training.data.images import Batch
from bakelight.training.losses import Losses
from bakelight.training.model.hash_grid import HashGrid
from bakelight.training.model.occupancy import Occupancy

WHITE = np.array([1, 1, 1, 0], np.float32)


def data_loss(pixels, truth):
    return (
        torch.nn.functional.huber_loss(pixels, torch.tensor(truth).double(), reduction="none", delta=0.3)
        @ torch.tensor([1, 1, 1, 0.25]).double()
    )


def assert_close(got, expected, share):
    assert np.linalg.norm(expected) > 0
    assert np.linalg.norm(got - np.asarray(expected)) < share * np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("cells", "tau"),
    [(random_cells(1, 5), 0.5), (random_cells(2, 4), 6), (np.arange(8**6, 2 * 8**6), 0.02)],
    ids=["translucent", "rays that stop", "more hits than the queue holds"],
)
def test_the_trees_gradient_matches_autograd(cells, tau):
    tree, random = tree_of(cells, tau=tau, dtype=np.float32), np.random.default_rng(0)
    origins, directions = rays_into(BOX, 21)
    truth, loss_weight = random.random((21, 4), np.float32), random.random(21, np.float32)
    batch, losses = Batch(rays_in(BOX, origins, directions), truth), Losses(WHITE, np.float32(0.25), np.float32(0.3))
    records, _ = gradients.record(tree.volume, tree.colours, batch, loss_weight, losses, gradients.Records.empty(21, 1))
    leaf, ray, gradient = (array[: records.used[0]] for array in (records.leaf, records.ray, records.gradient))
    grad_density, grad_colour = np.zeros(len(cells)), np.zeros(tree.coefficients.shape)
    np.add.at(grad_density, leaf, gradient[:, 3])
    np.add.at(grad_colour, leaf, gradient[:, :3, None] * basis_at(directions, 9)[ray, None])

    log_density = torch.tensor(tree.density).double().log().requires_grad_()
    coefficients = torch.tensor(tree.coefficients).double().requires_grad_()
    pixels, _ = plain.render(tree, origins, directions, log_density.exp(), coefficients)
    (data_loss(pixels, truth) @ torch.tensor(loss_weight).double()).backward()
    assert_close(grad_density, log_density.grad, 0.005)
    assert_close(grad_colour, coefficients.grad, 0.005)

    # With no memory and heavy damping, the step is plain gradient descent.
    before, history = (tree.density.copy(), tree.coefficients.copy()), np.zeros((len(cells), 4), np.float32)
    rates, damping, bands = np.full(4, 1e4, np.float32), np.full(4, 1e8, np.float32), np.ones(9, np.float32)
    step = gradients.Step(history, rates, damping, bands, *map(np.float32, (0, 1e9, 0)))
    gradients.apply(records, batch.rays.directions, tree.density, tree.colours, step)
    assert_close(np.log(before[0] / tree.density), grad_density, 0.01)
    assert_close(before[1] - tree.coefficients, grad_colour, 0.01)


@pytest.fixture(params=[torch.float32, torch.bfloat16], ids=str)
def tolerance(request, monkeypatch):
    monkeypatch.setattr(dense, "_multiplies_bfloat16", lambda _: request.param == torch.bfloat16)
    return 0.002 if request.param == torch.float32 else 0.12


@pytest.mark.parametrize("hidden_layers", [1, 2])
def test_the_fields_picture_and_gradient_match_autograd(tolerance, hidden_layers):
    random, step, count = np.random.default_rng(0), 0.02, 700
    network = Network.random(HashGrid.zeros((3, 9, 20), 9), hidden_layers, "sh9", random)
    network.grid.table[:] = random.normal(0, 0.7, network.grid.table.shape)
    network.head[1:, :3] = random.normal(0, 0.2, network.head[1:, :3].shape)
    network.head[0, 3] += 0.1
    occupied = random.random((8, 8, 8)) < 0.6
    occupied[0, 0, 0] = occupied[-1, -1, -1] = True
    cube = Box(np.ones(3), np.zeros(3))
    origins, directions = rays_into(cube, count)
    jitter, loss_weight, truth = (random.random(shape, np.float32) for shape in (count, count, (count, 4)))
    loss_weight[40:] = 0  # the rest only make the batch large enough to need several rounds
    losses = Losses(WHITE, *map(np.float32, (0.25, 0.3, 0.5, 0.7, -1)))

    tracer = NerfShTracer(network, 1 << 16)
    assert not len(
        tracer.trace(Occupancy.of_grid(occupied), rays_in(cube, origins, directions), step, jitter, keep=True)
    )
    arrays = (network.grid.table, *network.layers, network.head)
    found = [np.zeros(array.shape, np.float32) for array in arrays]
    errors = tracer.backward(losses, truth, loss_weight, found).errors

    table, *layers, head = parameters = [torch.tensor(array).double().requires_grad_() for array in arrays]
    stopped = 0
    for ray in range(40):
        low, high = -origins[ray] / directions[ray], (1 - origins[ray]) / directions[ray]
        t = np.arange(max(np.minimum(low, high).max(), 0) + jitter[ray] * step, np.maximum(low, high).min(), step)
        points = origins[ray] + t[:, None] * directions[ray]
        inside = occupied[tuple((points * 8).astype(int).T)]
        t, hidden = torch.tensor(t[inside]), plain.hash_features(network.grid, table, torch.tensor(points[inside]))
        for layer in layers:
            hidden = torch.relu(hidden @ layer)
        density = torch.exp(hidden @ head[0, 3] * CONSTANT_HARMONIC + float(DENSITY_SHIFT))
        basis = torch.tensor(basis_at(directions[ray : ray + 1], 9)[0]).double()
        colours = torch.sigmoid(torch.einsum("nh,bch,b->nc", hidden, head[:, :3], basis))
        pixel, weights = plain.composite(density * step, colours, float(FIELD_MIN_TRANSMITTANCE))
        sparsity = (step * (1 - torch.exp(-density * 0.05 / 3)))[weights > 0].sum()
        distortion = weights @ (t[:, None] - t).abs() @ weights + step / 3 * weights @ weights
        (float(loss_weight[ray]) * (data_loss(pixel, truth[ray]) + 0.5 * sparsity + 0.7 * distortion)).backward()
        difference = pixel.detach().numpy() - truth[ray]
        assert errors[ray] == pytest.approx(np.sqrt(difference**2 @ [1, 1, 1, 0.25] / 3), abs=tolerance / 5)
        stopped += bool(pixel[3] == 1)
    assert 0 < stopped < 40
    for got, parameter in zip(found, parameters, strict=True):
        assert_close(got, parameter.grad, tolerance)

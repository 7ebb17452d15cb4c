import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from plain import DATA

from bakelight.compute import (
    atomic_add,
    broadcast,
    compress_store,
    exp,
    for_kernel,
    gather,
    kernel,
    length_of,
    load,
    masked_load,
    masked_store,
    reduce_sum,
    reduce_sums,
    static_width,
    store,
    tile_kernel,
)
from bakelight.compute.lang.storage import BFLOAT16


@tile_kernel(grain=32)
def _exponentials(tile, values, result):
    masked_store(result, tile.first, exp(masked_load(values, tile.first, tile.active)), tile.active)


@tile_kernel(grain=32)
def _copy(tile, source, target):
    masked_store(target, tile.first, masked_load(source, tile.first, tile.active), tile.active)


@kernel(grain=1)
def _sums(_, rows, width, result):
    n = length_of(width)
    store(
        result,
        0,
        reduce_sums(load(rows, 0, width), load(rows, n, width), load(rows, 2 * n, width), load(rows, 3 * n, width)),
    )
    result[4] = reduce_sum(load(rows, 0, width))


@tile_kernel(grain=16)
def _positive_values_at(tile, values, indices, queue, end):
    found = gather(values, masked_load(indices, tile.first, tile.active), tile.active)
    end[0] = compress_store(queue, end[0], found, found > 0.0)


@tile_kernel(grain=16)
def _sum_by_group(tile, values, sums):
    for item in range(tile.first, tile.first + tile.size):
        atomic_add(sums, tile.group, broadcast(values[item], 1))


def test_exp_is_accurate_and_leaves_the_lanes_past_the_end_alone():
    values, result = np.linspace(-20, 20, 1001, dtype=np.float32), np.full(1008, -1, np.float32)
    _exponentials(1001, values, result)
    np.testing.assert_allclose(result[:1001], np.exp(values.astype(float)), rtol=2e-6)
    assert result[500] == 1
    assert (result[1001:] == -1).all()


def test_every_finite_float16_survives_a_round_trip():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)]
    wide, back = np.empty(len(halves), np.float32), np.empty_like(halves)
    _copy(len(halves), for_kernel(halves), wide)
    _copy(len(halves), wide, for_kernel(back))
    assert (wide == halves).all()
    assert (back == halves).all()


def test_bfloat16_rounds_as_pytorch_does():
    values, narrow = np.random.default_rng(0).normal(size=500).astype(np.float32), np.empty(500, np.int16)
    _copy(500, values, narrow.view(BFLOAT16))
    assert torch.equal(torch.from_numpy(narrow).view(torch.bfloat16), torch.from_numpy(values).bfloat16())


@pytest.mark.parametrize("width", [1, 4, 9, 25, 64])
def test_sums_across_any_width(width):
    rows, result = np.random.default_rng(width).random((4, width), np.float32), np.empty(5, np.float32)
    _sums(1, rows, static_width(width), result)
    np.testing.assert_allclose(result, rows.sum(axis=1)[[0, 1, 2, 3, 0]], rtol=1e-6)


def test_gather_and_compress_store_keep_the_order():
    random = np.random.default_rng(0)
    values, indices = random.normal(size=50).astype(np.float32), random.integers(50, size=107, dtype=np.int32)
    queue, end = np.empty(107 + 16, np.float32), np.zeros(1, np.int64)
    _positive_values_at(107, values, indices, queue, end, in_order=True)
    assert queue[: end[0]].tolist() == [value for value in values[indices] if value > 0]


def test_ordered_groups_add_in_order_even_when_launched_from_many_threads():
    values = np.random.default_rng(0).random(20_001, np.float32)

    def launch(_):
        sums = np.zeros(5, np.float32)
        _sum_by_group(len(values), values, sums, groups=5, in_order=True)
        return sums

    with ThreadPoolExecutor(4) as pool:
        assert (np.array(list(pool.map(launch, range(8)))) == values.cumsum()[-1]).all()


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="these are x86 processors")
@pytest.mark.parametrize(("cpu", "features"), [("haswell", "+f16c"), ("x86-64", "")])
def test_older_processors_render_the_same(cpu, features):
    script = (
        "import sys, numpy as np, bakelight\n"
        "tree, rays = bakelight.load(sys.argv[1]), np.load(sys.argv[2])\n"
        "print(abs(tree.render_rays(rays['origins'], rays['directions']).rgb - rays['rgb']).max())"
    )
    command = [sys.executable, "-c", script, DATA / "balls_sh9.npz", DATA / "balls_sh9_rays.npz"]
    environment = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    assert float(subprocess.check_output(command, env=environment)) < 0.011  # the transmittance at which rays stop

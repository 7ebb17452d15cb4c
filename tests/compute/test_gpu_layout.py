"""Both methods at lane width 1, in a GPU's work layout and memory, against the CPU's own way."""

import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from emulation import strictly_emulated

import bakelight
from bakelight import metrics
from bakelight.compute import atomic_update, broadcast, devices, for_kernel, kernel
from bakelight.compute.backends import detection
from bakelight.compute.backends.detection import Driver
from bakelight.compute.lang import atomics
from bakelight.pipeline.device_trial import step_agreement


@pytest.fixture(params=["octree", "merf"])
def job(request):
    """The photos, the folder that the CPU made of them, and its steps."""
    names, steps = (("capture", "made"), 300) if request.param == "octree" else (("garden", "made_place"), 500)
    return *map(request.getfixturevalue, names), steps


@pytest.mark.parametrize("name", ["scene.bake", "field.ckpt"])
def test_pictures_match(job, name):
    scene = bakelight.load(job[1] / name)
    camera = scene.about.view.camera(50)
    expected = scene.render(camera)
    with strictly_emulated():
        frame = scene.render(camera)
        rays = scene.render_rays(camera.position, np.eye(3) + camera.forward)
    assert metrics.psnr(frame.pixels, expected.pixels) > 60
    np.testing.assert_allclose(frame.depth, expected.depth, rtol=0.01, atol=1e-3)
    np.testing.assert_allclose(
        rays.pixels, scene.render_rays(camera.position, np.eye(3) + camera.forward).pixels, atol=0.01
    )


def test_a_few_steps_of_every_trainer_match(job):
    with strictly_emulated():
        agreement = step_agreement(*job[:2], "emulated")
    assert min(agreement.values()) > 0.9, agreement


@pytest.mark.slow
def test_make_gives_as_good_a_scene_and_a_step_seldom_waits_or_copies(job, tmp_path):
    photos, made, steps = job
    samples = {"train": [], "tune": []}

    def note(now):
        if now.stage in samples and now.note is None:
            samples[now.stage].append((traffic.counts["waits"], traffic.counts["bytes"]))

    with strictly_emulated() as traffic, traffic:
        bakelight.make(photos, tmp_path, steps=steps, page=False, report=note)
    assert bakelight.evaluate(tmp_path, photos).psnr == pytest.approx(bakelight.evaluate(made, photos).psnr, abs=0.7)
    for stage, counts in samples.items():
        waits, copied = np.median(np.diff(counts, axis=0), axis=0)
        assert waits <= 14 and copied < 1000, stage


def test_the_simulator_runs_each_item_of_each_group_once():
    pytest.importorskip("numba_cuda")
    script = """
import numpy as np
from numba import cuda
from bakelight.compute import atomic_add, broadcast, kernel, tile_kernel
from bakelight.compute.launch import THREADS_PER_BLOCK, grid_for
from bakelight.compute.backends.ptx import entry_for
from bakelight.compute.compiler import OPTIONS
import numba

@kernel(grain=1)
def by_item(item, visits):
    visits[0, item] += 1

@tile_kernel(grain=16)
def by_tile(tile, visits):
    atomic_add(visits, tile.group * visits.shape[1] + tile.first, broadcast(1.0, tile.lane) * tile.active * tile.size)

for launched, groups in ((by_item, 1), (by_tile, 3)):
    thread = numba.njit(**OPTIONS)(launched.thread.py_func)
    for count in (1, THREADS_PER_BLOCK, 2 * THREADS_PER_BLOCK + 5):
        visits = np.zeros((4, 200), np.float32)
        cuda.jit(entry_for(thread))[grid_for(count, groups), THREADS_PER_BLOCK](count, (visits,))
        assert (visits[:groups, :count] == 1).all() and visits.sum() == groups * count
print(type(cuda.jit(lambda: None)).__name__)
"""
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "FakeCUDAKernel\n"


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint16])
def test_atomic_updates_lose_nothing_and_spare_their_neighbours(monkeypatch, dtype):
    """The same code as a GPU gets, here among the CPU's threads."""
    monkeypatch.setattr(atomics, "on_cuda", lambda _: True)

    @kernel(grain=1 << 20)
    def contend(item, values, step):
        atomic_update(values, 1 + item % 5, 1.0, broadcast(step if item // 5 & 1 else -step, 3), 0.0, 2000.0)

    values = np.full(9, 1000, dtype)
    contend(1, for_kernel(values), np.float32(0))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: contend(200_005, for_kernel(values), np.float32(1)), range(4)))
    assert values.tolist() == [1000, 996, 992, 988, 988, 988, 992, 996, 1000]
    contend(1, for_kernel(values), np.float32(5000))
    assert values[:5].tolist() == [1000, 0, 0, 0, 988]


@pytest.mark.parametrize(
    ("driver", "extra", "remedy"),
    [
        (Driver(804, 13), True, "reinstall the driver"),
        (Driver(0, 11), True, "Update the driver"),
        (Driver(0, 12), False, "pip install .*numba-cuda"),
        (Driver(0, 13), True, "build for CUDA 13"),
    ],
)
def test_a_gpu_that_cannot_be_used_is_reported_with_the_remedy(monkeypatch, driver, extra, remedy):
    monkeypatch.setattr(detection, "find_driver", lambda: driver)
    monkeypatch.setattr(detection, "find_spec", lambda _: extra)
    with pytest.warns(bakelight.BakelightWarning, match=remedy):
        assert devices.device_named.__wrapped__("auto") is devices.CPU
    with pytest.raises(bakelight.BakelightError, match=remedy):
        devices.device_named.__wrapped__("cuda")


@pytest.mark.parametrize("driver", [None, Driver(100, 13)])
def test_with_no_gpu_only_asking_for_one_is_a_problem(monkeypatch, driver):
    monkeypatch.setattr(detection, "find_driver", lambda: driver)
    with warnings.catch_warnings(action="error"):
        assert devices.device_named.__wrapped__("auto") is devices.CPU
    with pytest.raises(bakelight.BakelightError, match="none was found"):
        devices.device_named.__wrapped__("cuda")


def test_running_out_of_memory_says_what_to_lower(capture, tmp_path, monkeypatch):
    def full(*_):
        raise torch.cuda.OutOfMemoryError

    monkeypatch.setattr(devices.device_named("emulated"), "zeros", full)
    with pytest.raises(bakelight.BakelightError, match="--downscale"):
        bakelight.make(capture, tmp_path, steps=5, device="emulated")


def test_a_gpu_that_does_not_start_leaves_the_work_to_the_cpu(monkeypatch):
    """Here PyTorch has no CUDA, whatever the driver says."""
    monkeypatch.setattr(devices, "gpu_is_present", lambda: True)
    monkeypatch.setattr(devices, "gpu_obstacle", lambda: None)
    with pytest.warns(bakelight.BakelightWarning, match="does not start"):
        assert devices.device_named.__wrapped__("auto") is devices.CPU

"""Quotas are read from made-up cgroup trees."""

import json
import math
import os
import subprocess
import sys
from types import SimpleNamespace

import numba
import psutil
import pytest

from bakelight import BakelightError, read_capture
from bakelight.capture import memory_budget
from bakelight.compute import devices
from bakelight.compute.host import cgroups, resources, torchrun

V2, V1 = "cgroup2 cgroup2 rw,nsdelegate", "cgroup cgroup rw,cpu,cpuacct,memory"


def cgroup_tree(folder, membership, files, kind=V2, root="/"):
    """Returns what stands for /proc/self."""
    mount = folder / "sys fs"
    for name, content in files.items():
        (mount / name).parent.mkdir(parents=True, exist_ok=True)
        (mount / name).write_text(f"{content}\n")
    escaped = str(mount).replace(" ", "\\040")
    (folder / "cgroup").write_text(f"{membership}\n")
    (folder / "mountinfo").write_text(
        f"1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 0:3 {root} {escaped} rw shared:4 - {kind}\n"
    )
    return folder


def v1_quota(quota, group="."):
    return {f"{group}/cpu.cfs_quota_us": quota, f"{group}/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("tree", "cores"),
    [
        (("0::/", {"cpu.max": "200000 100000"}), 2),
        (("0::/", {"cpu.max": "25000 50000"}), 0.5),
        (("0::/", {"cpu.max": "max 100000"}), math.inf),
        (("0::/a/b:c", {"a/cpu.max": "150000 100000", "a/b:c/cpu.max": "400000 100000"}), 1.5),
        (("0::/a/b", {"a/cpu.max": "max 100000", "a/b/cpu.max": "300000 100000", "c/cpu.max": "1 1"}), 3),
        (("0::/../elsewhere", {"cpu.max": "200000 100000", "../elsewhere/cpu.max": "1 1"}), 2),
        (("3:cpu,cpuacct:/docker/x\n0::/", v1_quota(250000), V1, "/docker/x"), 2.5),
        (("3:cpu,cpuacct:/docker/x/y", v1_quota(-1) | v1_quota(100000, "y"), V1, "/docker/x"), 1),
        (("3:cpu,cpuacct:/a/b\n2:cpuset:/c", v1_quota(200000, "a") | v1_quota(1000, "c"), V1), 2),
        (("3:cpu,cpuacct:/", v1_quota(-1), V1), math.inf),
        (("3:cpu:/", v1_quota(1000), "cgroup cgroup rw,cpuset"), math.inf),
        *((("0::/", {"cpu.max": text}), math.inf) for text in ("", "100000 0", "many few", "1 2 3")),
    ],
)
def test_the_cpu_quota_is_the_tightest_of_the_group_and_its_ancestors(tmp_path, tree, cores):
    assert cgroups.cpu_quota(cgroup_tree(tmp_path, *tree)) == cores


@pytest.mark.parametrize(
    ("tree", "size"),
    [
        (("0::/a/b", {"a/memory.max": 4000, "a/b/memory.max": "max"}), 4000),
        (("0::/", {"memory.max": 4000, "memory.high": 3000}), 3000),
        (("0::/", {"memory.max": "max"}), math.inf),
        (("4:memory:/a", {"memory.limit_in_bytes": 2**63 - 4096, "a/memory.limit_in_bytes": 5000}, V1), 5000),
        (("4:memory:/a", {"memory.stat": "rss 1\nhierarchical_memory_limit 6000"}, V1, "/a"), 6000),
    ],
)
def test_so_is_the_memory_quota(tmp_path, tree, size):
    assert cgroups.memory_quota(cgroup_tree(tmp_path, *tree)) == size


def test_without_cgroups_there_is_no_quota(tmp_path):
    assert cgroups.cpu_quota(tmp_path) == cgroups.memory_quota(tmp_path) == math.inf


@pytest.mark.parametrize(
    ("quota", "environment", "threads", "cores"),
    [
        (math.inf, {}, 64, 64),
        (100, {}, 64, 64),
        (2, {}, 2, 2),
        (1.5, {}, 2, 1.5),
        (0.5, {}, 1, 0.5),
        (8, {"LOCAL_WORLD_SIZE": "4"}, 2, 2),
        (2, {"NUMBA_NUM_THREADS": "64"}, 64, 2),
    ],
)
def test_threads_and_the_pace_of_work_follow_the_quota(monkeypatch, quota, environment, threads, cores):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 64)
    monkeypatch.setattr(resources, "_cpu_quota", lambda: quota)
    for module in (resources, torchrun):
        monkeypatch.setattr(module, "os", SimpleNamespace(environ=environment))
    assert (resources.thread_count(), devices.CPU.speed) == (threads, math.sqrt(cores / 2))


def test_libraries_keep_to_the_thread_count_whenever_they_are_loaded():
    script = """
import numpy, bakelight.compute, scipy.linalg, torch, threadpoolctl
print([torch.get_num_threads(), *(pool["num_threads"] for pool in threadpoolctl.threadpool_info())])
"""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment | {"NUMBA_NUM_THREADS": "1"})
    assert set(json.loads(printed)) == {1}


def test_photos_are_shrunk_or_refused_by_the_memory_quota(capture, monkeypatch):
    photos = read_capture(capture)
    assert memory_budget.fitting_downscale(photos) == 1
    monkeypatch.setattr(cgroups, "memory_quota", lambda: memory_budget.bytes_needed(photos))
    assert memory_budget.fitting_downscale(photos) == 2
    with pytest.raises(BakelightError, match="this process may use"):
        memory_budget.require_room(photos)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
def test_a_limit_on_address_space_bounds_the_memory(monkeypatch):
    limits = {psutil.RLIMIT_AS: 10**6, psutil.RLIMIT_DATA: psutil.RLIM_INFINITY}
    monkeypatch.setattr(psutil.Process, "rlimit", lambda _, kind: (limits[kind], psutil.RLIM_INFINITY))
    assert resources.usable_memory() == 10**6

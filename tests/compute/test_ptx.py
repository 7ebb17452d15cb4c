import importlib
import pkgutil

import numpy as np
import pytest

import bakelight
from bakelight.compute import Kernel
from bakelight.geometry.contraction import warp
from bakelight.merf.allowing import open_air

ptx = pytest.importorskip("bakelight.compute.ptx", reason="needs numba-cuda", exc_type=ImportError)
pytest.importorskip("numba_cuda")

for module in pkgutil.walk_packages(bakelight.__path__, "bakelight."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
KERNELS = [kernel for kernel in Kernel.everything if kernel.name.startswith("bakelight.")]


@pytest.fixture(scope="module")
def everything_has_run(made, made_place, tmp_path_factory):
    """Kernels are compiled for the types that they are really called with."""
    field = bakelight.load(made / "field.ckpt")
    field.render(field.about.view.camera(8))
    small = tmp_path_factory.mktemp("ptx") / "small.bake"
    bakelight.compress(made, small)
    bakelight.load(small).render_rays(np.zeros(3), np.eye(3))
    bakelight.load(made_place).render_rays(np.zeros(3), np.eye(3))
    warp(np.eye(3), np.eye(3))
    open_air(field.about.cameras, np.eye(3), np.arange(3), 4)


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_compiles_to_ptx_without_float64(kernel, everything_has_run):
    assert kernel.argument_types, "nothing launched this kernel: call it from the fixture"
    code = ptx.compile_to_ptx(kernel, kernel.argument_types[0])
    assert ".entry" in code
    assert ".f64" not in code

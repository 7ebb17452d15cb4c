"""The emulated GPU, made as strict as a real one about keeping host and device memory apart."""

from collections import Counter
from contextlib import contextmanager

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import bakelight
from bakelight.compute.backends.tensors import Emulator

_WAITS = ("_local_scalar_dense", "nonzero")


class Traffic(TorchDispatchMode):
    """Counts the times that the host would wait for a GPU, and the bytes that would be copied between them."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        name = function.overloadpacket.__name__
        masks = name.startswith("index") and any(getattr(i, "dtype", 0) == torch.bool for i in arguments[1])
        self.counts["waits"] += name in _WAITS or masks
        return function(*arguments, **(options or {}))


@contextmanager
def strictly_emulated():
    """Run on the emulator, and yield its `Traffic`.

    As on a real GPU, NumPy cannot read a device array, and a tensor made without naming a device cannot mix with one.
    """
    traffic, put, get = Traffic(), Emulator.put, Emulator.get

    def refuse(*_, **__):
        raise TypeError("NumPy was given a device's array")

    def counted_put(device, array):
        traffic.counts["bytes"] += array.nbytes
        return put(device, array)

    def counted_get(device, tensor):
        traffic.counts.update(waits=1, bytes=tensor.nbytes)
        return get(device, tensor)

    with pytest.MonkeyPatch.context() as patch, torch.device("meta"), bakelight.on_device("emulated"):
        patch.setattr(torch.Tensor, "__array__", refuse)
        patch.setattr(Emulator, "put", counted_put)
        patch.setattr(Emulator, "get", counted_get)
        yield traffic

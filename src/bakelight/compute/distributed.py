"""A team on `torch.distributed`: NCCL between GPUs, and Gloo for everything else."""

import atexit
import functools
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import distributed

from bakelight.compute.backends.tensors import as_tensor
from bakelight.compute.dense import array_of, tensor_of
from bakelight.compute.devices import current_device
from bakelight.compute.process_group import Json, LostProcess, ProcessGroup

# A process that dies is noticed at once. These are for a machine that falls silent.
_A_STEP, _A_STAGE = timedelta(minutes=10), timedelta(days=1)


@contextmanager
def _talking() -> Iterator[None]:
    try:
        yield
    except torch.cuda.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise LostProcess from error


def _leave() -> None:
    if distributed.is_initialized():  # the program may have tidied up itself
        distributed.destroy_process_group()


class TorchProcessGroup(ProcessGroup):
    def __init__(self) -> None:
        with _talking():
            if not distributed.is_initialized():
                distributed.init_process_group("gloo", timeout=_A_STEP)
                atexit.register(_leave)
            self._prompt = distributed.new_group(backend="gloo", timeout=_A_STEP)
            self._patient = distributed.new_group(backend="gloo", timeout=_A_STAGE)
        self.rank, self.size = distributed.get_rank(), distributed.get_world_size()

    @functools.cached_property
    def _between_gpus(self) -> Any:
        return distributed.new_group(backend="nccl", timeout=_A_STEP)

    @property
    def _for_arrays(self) -> Any:
        return (
            self._between_gpus if current_device().name == "cuda" and distributed.is_nccl_available() else self._prompt
        )

    def all_reduce_mean(self, array: NDArray[Any]) -> None:
        with _talking():
            distributed.all_reduce(tensor_of(array), group=self._for_arrays)
        array *= 1 / self.size

    def all_gather(self, rows: NDArray[Any]) -> NDArray[Any]:
        own = tensor_of(rows)
        counts = [int(n) for n in self.all_reduce_max(*(len(own) * (rank == self.rank) for rank in range(self.size)))]
        parts = own.new_zeros((self.size + 1, max(*counts, 1), *own.shape[1:]))
        parts[-1, : len(own)] = own
        with _talking():
            distributed.all_gather(list(parts[:-1]), parts[-1], group=self._for_arrays)
        return array_of(torch.cat([parts[rank, :count] for rank, count in enumerate(counts)]))

    def all_reduce_max(self, *numbers: float) -> tuple[float, ...]:
        values = np.array(numbers, np.float64)
        with _talking():
            distributed.all_reduce(as_tensor(values), distributed.ReduceOp.MAX, self._prompt)
        return tuple(values.tolist())

    def any(self, flag: bool) -> bool:
        flags = np.array([flag], np.int32)
        with _talking():
            distributed.all_reduce(as_tensor(flags), distributed.ReduceOp.MAX, self._patient)
        return bool(flags[0])

    def broadcast(self, value: Json) -> Json:
        return cast(Json, json.loads(self._leaders(json.dumps(value).encode()).tobytes()))

    @contextmanager
    def copy_of(self, path: Path) -> Iterator[Path]:
        content = self._leaders(path.read_bytes() if self.is_main else b"")
        with tempfile.TemporaryDirectory() as folder:
            if not self.is_main:
                content.tofile(path := Path(folder, path.name))
            del content
            yield path

    def _leaders(self, content: bytes) -> NDArray[np.uint8]:
        length = np.array([len(content)], np.int64)
        with _talking():
            distributed.broadcast(as_tensor(length), 0, self._patient)
            shared = np.frombuffer(bytearray(content if self.is_main else int(length[0])), np.uint8)
            distributed.broadcast(as_tensor(shared), 0, self._patient)
        return shared


torch_process_group = functools.cache(TorchProcessGroup)

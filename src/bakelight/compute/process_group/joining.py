"""Joining the processes that `torchrun` started. A process that runs alone does not import PyTorch for this."""

from bakelight.compute.host.torchrun import world_size
from bakelight.compute.process_group.interface import SINGLE_PROCESS, ProcessGroup


def launched_group() -> ProcessGroup:
    """The group of all the processes that were launched together. The first call connects to the others."""
    if world_size() == 1:
        return SINGLE_PROCESS
    from bakelight.compute.process_group.distributed import torch_process_group

    return torch_process_group()

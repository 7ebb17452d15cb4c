"""What `torchrun` tells each process that it starts, through the environment."""

import os


def world_size() -> int:
    """The number of processes that `torchrun` started on all machines, or 1 without it."""
    return int(os.environ["WORLD_SIZE"]) if "TORCHELASTIC_RUN_ID" in os.environ else 1


def local_world_size() -> int:
    """The number of processes that `torchrun` started on this machine, which share its cores."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def is_follower() -> bool:
    """Whether this is one of several processes, and not the main one."""
    return world_size() > 1 and os.environ["RANK"] != "0"

"""The processes that train one model together. Usually there is only one."""

from bakelight.compute.host.torchrun import is_follower
from bakelight.compute.process_group.interface import SINGLE_PROCESS, LostProcess, ProcessGroup, current_group
from bakelight.compute.process_group.joining import launched_group

__all__ = ["SINGLE_PROCESS", "LostProcess", "ProcessGroup", "current_group", "is_follower", "launched_group"]

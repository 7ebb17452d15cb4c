"""The command line, for `torchrun`. The second process dies in the middle of its 40th step."""

import os
import signal

from bakelight.cli import main
from bakelight.training.data.batches import Batches

draw, steps = Batches.next, iter(range(1, 10**9))


def fatal(*arguments):
    if next(steps) == 40 and os.environ["RANK"] == "1":
        os.kill(os.getpid(), signal.SIGKILL)
    return draw(*arguments)


Batches.next = fatal
main()

"""The training loop that every training stage runs."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

from bakelight.compute import current_group
from bakelight.compute.process_group import LostProcess
from bakelight.errors import Stopped
from bakelight.events import Metrics, Progress
from bakelight.scene.scene import Scene
from bakelight.training.stage import Context
from bakelight.training.state import StateDict, Stateful

if TYPE_CHECKING:
    from bakelight.training.custom_loss import CustomLoss  # which loads PyTorch

AnyScene = TypeVar("AnyScene", bound=Scene)

_METRICS_PER_STAGE = 100
_STALL_SECONDS = 2  # longer than any step, validation or save of a healthy run


class StepMetrics(NamedTuple):
    """What a trainer reports about its latest step."""

    losses: dict[str, float]
    lr: float  # of the largest parameter array
    samples_per_ray: float | None = None

    def with_custom(self, loss: "CustomLoss | None") -> "StepMetrics":
        """A copy that also lists the custom loss, if there is one."""
        return self._replace(losses=self.losses | {"custom": loss.latest}) if loss and loss.latest is not None else self


class Trainer(Stateful, Protocol):
    """A model and its optimiser, as `train` drives them."""

    def step(self, progress: float) -> None:
        """Train on one batch. Schedules follow `progress`, which goes from 0 to 1 over the stage."""

    def metrics(self) -> StepMetrics:
        """The losses and learning rate of the latest step."""

    def validate(self) -> float:
        """The PSNR on the validation pixels."""

    def snapshot(self) -> Scene:
        """The model so far, as a checkpoint or a scene. Calling this does not affect training."""


class _Loop:
    """The loop's state: a trainer, and the counters of its progress."""

    def __init__(self, trainer: Trainer, context: Context) -> None:
        self._trainer, self._context = trainer, context
        self.start, self.steps, self.validations, self.logs = context.clock.now(), 0, 0, 0

    def state_dict(self) -> StateDict:
        counts = {"start": self.start, "steps": self.steps, "validations": self.validations, "logs": self.logs}
        return counts | {"trainer": self._trainer.state_dict()}

    def load_state_dict(self, state: StateDict) -> None:
        self.start, self.steps = state["start"], state["steps"]
        self.validations, self.logs = state["validations"], state["logs"]
        self._trainer.load_state_dict(state["trainer"])

    def progress(self) -> float:
        context = self._context
        if context.steps is not None:
            return self.steps / context.steps if context.steps else 1
        length = context.deadline - self.start
        return (context.clock.now() - self.start) / length if length > 0 else 1

    def seconds_left(self) -> float | None:
        """The estimated time left. A budget of steps is converted at the pace so far."""
        context = self._context
        if context.steps is None or not self.steps:
            return context.job_seconds_left()
        return (context.clock.now() - self.start) * (context.steps / self.steps - 1)


def train(
    name: str,
    trainer: Trainer,
    context: Context,
    *,
    validations: int = 25,
    on_validation: Callable[[float], bool] = lambda psnr: True,
    give_up: Callable[[float], bool] = lambda progress: False,
    schedule_start: float = 0,
) -> bool:
    """Step until the context's budget is spent, or until `on_validation` returns False for a PSNR.

    Returns False at once if `give_up` says so. A model that is partly trained starts its schedules at
    `schedule_start`. At a stop, or if a process of the group is lost, the context's observer is told first.
    """
    loop, stop, psnr, stepped = _Loop(trainer, context), context.stop, None, False
    context.observer.starting(loop)

    def metrics(progress: float, validation_psnr: float | None) -> Metrics:
        losses, lr, samples = trainer.metrics()
        return Metrics(
            name,
            progress,
            loop.seconds_left(),
            psnr,
            step=loop.steps,
            seconds=context.clock.now(),
            losses=losses,
            lr=lr,
            samples_per_ray=samples,
            validation_psnr=validation_psnr,
        )

    stop.deferred = True
    try:
        while True:
            progress = loop.progress()
            progress, giving_up, stopping = current_group().all_reduce_max(progress, give_up(progress), stop.is_set())
            if stopping or progress >= 1 or giving_up:
                break
            context.observer.between_steps(loop, trainer.snapshot)
            event, measured = Progress(name, progress, loop.seconds_left(), psnr), None
            if progress * validations >= loop.validations + 1:
                loop.validations = int(progress * validations)
                psnr = measured = trainer.validate()
                if not on_validation(psnr):
                    break
            if stepped and (measured is not None or progress * _METRICS_PER_STAGE >= loop.logs + 1):
                loop.logs, event = int(progress * _METRICS_PER_STAGE), metrics(progress, measured)
            context.emit(event)
            trainer.step(schedule_start + (1 - schedule_start) * progress)
            loop.steps, stepped = loop.steps + 1, True
        if stopping:
            raise stop.error()
    except BaseException as error:
        # A second Ctrl-C may have cut a step in two. It ends the deferral to say so.
        if isinstance(error, LostProcess) or (stop.deferred and isinstance(error, KeyboardInterrupt | Stopped)):
            context.observer.stopping(loop, trainer.snapshot)
        raise
    finally:
        stop.deferred = False
    stop.check()
    if (late := -context.seconds) > _STALL_SECONDS:  # the stages that follow must not pay for a stall in this one
        context.clock.set(context.clock.now() - late)
    if giving_up and progress < 1:
        return False
    context.emit(metrics(1, None) if stepped else Progress(name, 1, context.seconds_after, psnr))
    return True


def better_validated(new: AnyScene, old: AnyScene) -> AnyScene:
    """Of two scenes, the one that records the higher validation PSNR. The new one wins a tie."""
    return max(new, old, key=lambda scene: scene.about.validation_psnr or 0)

"""The runner: the one place that skips stages, resumes them, shares out the time and stops."""

import math
import threading
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

from bakelight.compute import current_group
from bakelight.compute.host.clock import Stopwatch, seconds_taken
from bakelight.errors import TrainingError, warn
from bakelight.events import Metrics, Progress, Report, StageFinished, StageStarted
from bakelight.formatting import format_duration
from bakelight.pipeline.job.checkpoint import Journal
from bakelight.scene.scene import Scene
from bakelight.training.stage import Context, LoopObserver, Stage, StopToken, effort_of
from bakelight.training.state import Stateful

Stages = Sequence[Stage[Any, Any]]
SnapshotHook = Callable[[Callable[[], Scene]], None]

_BLOCKED_SECONDS = 1  # a report that takes longer is waiting, at a full pipe or a debugger's prompt
_OVERTIME_FRACTION = 0.15  # of the budget, for a stage that finds none left after others have trained


class Runner(LoopObserver):
    """Its clock starts when it is made. Until it is given a `journal` with a folder, nothing is saved."""

    def __init__(self, report: Report, stop: StopToken | threading.Event | None = None) -> None:
        self._report, self.stop = report, stop if isinstance(stop, StopToken) else StopToken(stop)
        self.clock, self.journal = Stopwatch(), Journal()
        self.seconds = math.inf  # when the job must end, if its budget is a time
        self.on_step: SnapshotHook = lambda snapshot: None
        self.on_stop: SnapshotHook = lambda snapshot: None
        self.on_metrics: Callable[[Metrics], None] = lambda metrics: None

    def emit(self, event: Progress) -> None:
        """Pass an event on to the caller. Work outside a training loop can be stopped at any of them."""
        self.stop.check()
        if isinstance(event, Metrics):
            self.on_metrics(event)
            if event.validation_psnr is not None:
                self.journal.notes.curve.append((event.stage, event.seconds, event.validation_psnr))
        if (seconds := seconds_taken(lambda: self._report(event))) > _BLOCKED_SECONDS:
            self.clock.set(self.clock.now() - seconds)

    def run(self, stages: Stages, first_input: Any, later: Stages = ()) -> Any:
        """Run the stages that are not done, and return the last one's output. `later` ones will share the time."""
        journal, notes = self.journal, self.journal.notes
        # In a list, so that a stage can take the only reference to a large input, and free it.
        value = [first_input]
        if notes.stage:
            load = stages[notes.stage - 1].load
            assert load
            value, journal.stage_input = [load(journal.stage_input)], {}
        if notes.stage or notes.budget:
            self.clock.set(notes.seconds)
        else:  # at the first stage, but perhaps after a result that an earlier run made
            self.clock.set(max(self.clock.now(), notes.seconds))
        for index in range(notes.stage, len(stages)):
            stage, rest = stages[index], stages[index + 1 :]
            if stage.only_if and not stage.only_if(value[0]):
                continue
            if notes.budget is None:
                notes.budget = current_group().broadcast(self._budget(stage, value[0], [*rest, *later]))
                self.emit(StageStarted(stage.name, 0))
            start, deadline, effort = notes.budget
            after = self.seconds - deadline if deadline < math.inf else 0
            context = Context(stage.cost.steps, deadline, after, effort, self.clock, self.stop, self.emit, self)
            value.append(stage.run(value.pop(), context))
            self.note_seconds(stage.name, self.clock.now() - start)
            if any(not each.only_if or each.only_if(value[0]) for each in rest):
                assert stage.save
                journal.finish_stage(index, stage.save(value[0]), self.clock.now())
            self.emit(StageFinished(stage.name, 1, seconds=self.clock.now() - start))
        notes.budget = None
        return value[0]

    def note_seconds(self, stage: str, seconds: float) -> None:
        times = self.journal.notes.stage_seconds
        times[stage] = times.get(stage, 0) + seconds

    def _budget(self, stage: Stage[Any, Any], given: Any, following: Stages) -> list[float]:
        """A stage's start, deadline and effort."""
        cost, start = stage.cost, self.clock.now()
        if not cost.time_fraction or self.seconds == math.inf:
            return [start, self.seconds, effort_of(cost.steps, self.seconds - start)]
        certain = (each for each in following if not each.only_if)
        fixed = [stage, *takewhile(lambda each: not each.cost.time_fraction, certain)]
        kept_back, minimum = sum(each.cost.fixed_seconds(given) for each in fixed), cost.min_seconds(given)
        seconds = min(cost.time_fraction * (self.seconds - self.clock.now() - kept_back), cost.max_seconds)
        if minimum and seconds < minimum:
            seconds = self._overtime(stage, fixed[1:], kept_back, minimum)
            self.clock.set(start := self.seconds - kept_back - seconds / cost.time_fraction)
        return [start, self.clock.now() + seconds, effort_of(None, seconds)]

    def _overtime(self, stage: Stage[Any, Any], fixed: Stages, kept_back: float, minimum: float) -> float:
        """Refuse a job that has no time to train. But one that has trained is finished, however late."""
        if self.journal.notes.stage or self.journal.notes.made:
            warn(f"no time is left to {stage.name}, so this will take longer than --time")
            return max(_OVERTIME_FRACTION * self.seconds, minimum)
        needs = [f"reading the photos took {format_duration(self.clock.now())}"]
        needs += [f"`{fixed[0].name}` would take about {format_duration(kept_back)}"] if fixed and kept_back > 1 else []
        needs += [f"one step takes {format_duration(minimum)}"] if minimum > 1 else []
        raise TrainingError(
            f"there is no time to train: {', and '.join(needs)}.",
            "Allow more --time, or use --downscale, a lower --resolution or --planes, or the default --preset.",
        )

    # What the training loop tells its observer:

    def starting(self, loop: Stateful) -> None:
        """This is where a job resumes within a stage."""
        if self.journal.loop:
            loop.load_state_dict(self.journal.loop)
            self.journal.loop = {}
            self.clock.set(self.journal.notes.seconds)

    def between_steps(self, loop: Stateful, snapshot: Callable[[], Scene]) -> None:
        if self.journal.save_is_due:
            self.journal.save(self.clock.now(), loop.state_dict())
        self.on_step(snapshot)

    def stopping(self, loop: Stateful, snapshot: Callable[[], Scene]) -> None:
        self.journal.save(self.clock.now(), loop.state_dict())
        self.on_stop(snapshot)

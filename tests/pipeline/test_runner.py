"""The runner and the training loop, on stages that only count, under a clock that only the stages move."""

import threading

import pytest

from bakelight import BakelightError, BakelightWarning, Metrics, StageFinished, StageStarted, Stopped
from bakelight.compute.host import clock
from bakelight.events import silent
from bakelight.pipeline.job.checkpoint import Journal, read_journal
from bakelight.pipeline.job.runner import Runner
from bakelight.training.loop import StepMetrics, train
from bakelight.training.stage import Context, Cost, Stage


class Time:
    now = 0.0


@pytest.fixture(autouse=True)
def time(monkeypatch):
    monkeypatch.setattr(Time, "now", 0.0)
    monkeypatch.setattr(clock, "working_time", lambda: Time.now)


class Counter:
    """A trainer whose steps take a second each, and that notes their progress."""

    def __init__(self, stall_from=1):
        self.count, self.progress, self._stall_from = 0, [], stall_from

    def step(self, progress):
        self.count += 1
        self.progress.append(progress)
        Time.now += 100 if progress >= self._stall_from else 1

    def validate(self):
        return -self.count

    def metrics(self):
        return StepMetrics({"count": self.count}, 0.1)

    def snapshot(self):
        return None

    def state_dict(self):
        return {"count": self.count}

    def load_state_dict(self, state):
        self.count = state["count"]


def counting(name, cost, stall_from=1, **options):
    """A stage that adds its name and its number of steps to a text."""

    def run(text, context):
        train(name, trainer := Counter(stall_from), context)
        return f"{text}{name}{trainer.count} "

    return Stage(name, run, cost, lambda text: {"text": text}, lambda state: state["text"], **options)


def fixed(name, seconds):
    def run(text, context):
        Time.now += seconds
        context.progress(name, 1)
        return f"{text}{name} "

    return Stage(name, run, Cost(fixed_seconds=lambda _: seconds), lambda text: {"text": text}, lambda s: s["text"])


def runner_for(seconds, report=silent, stop=None):
    runner = Runner(report, stop)
    runner.seconds = seconds
    return runner


def test_the_loop_stretches_to_its_budget_and_ends_when_validation_says_so():
    by_steps, by_time, ended, events = Counter(), Counter(), Counter(), []
    train("a", by_steps, Context(steps=4, emit=events.append))
    assert [event.seconds_left for event in events] == pytest.approx([None, 3, 2, 1, 0])
    train("b", by_time, Context(deadline=4, seconds_after=10, emit=events.append))
    assert by_steps.progress == by_time.progress == [0, 0.25, 0.5, 0.75]
    assert [event.seconds_left for event in events[-4:]] == [13, 12, 11, 10]
    assert [(e.step, e.validation_psnr) for e in events[:5] if isinstance(e, Metrics)] == [
        (1, -1),
        (2, -2),
        (3, -3),
        (4, None),
    ]
    train("c", ended, Context(steps=100), validations=10, on_validation=lambda psnr: psnr > -30)
    assert ended.count == 30


def test_time_is_shared_out_and_kept_back_for_fixed_work():
    stages = [
        counting("a", Cost(time_fraction=0.5)),
        counting("skipped", Cost(time_fraction=0.9), only_if=lambda text: False),
        fixed("b", 20),
        counting("c", Cost(time_fraction=0.5, max_seconds=5), only_if=lambda text: True),
        counting("d", Cost(time_fraction=1)),
    ]
    events = []
    assert runner_for(100, events.append).run(stages, "", later=[fixed("e", 10)]) == "a40 b c5 d25 "
    assert [event.stage for event in events if isinstance(event, StageStarted)] == list("abcd")
    assert [event.seconds for event in events if isinstance(event, StageFinished)] == [40, 20, 5, 25]


def test_neither_a_stall_nor_a_blocked_report_is_taken_from_later_stages():
    def blocking(event):
        Time.now += 50 * (event.stage == "a" and event.fraction == 0.5)

    stages = [counting("a", Cost(time_fraction=0.5), stall_from=0.75), counting("b", Cost(time_fraction=1))]
    assert runner_for(20, blocking).run(stages, "") == "a9 b10 "


def test_a_job_with_no_time_is_refused_unless_it_has_trained():
    needy = counting("b", Cost(time_fraction=1, min_seconds=lambda _: 2))
    with pytest.raises(BakelightError, match=r"no time to train.*`c` would take about 1 min 39 s") as refusal:
        runner_for(100).run([needy, fixed("c", 99)], "")
    assert refusal.value.code == "training_failed" and refusal.value.remedy.startswith("Allow more --time")
    with pytest.warns(BakelightWarning, match="longer than --time"):
        assert runner_for(100).run([counting("a", Cost(time_fraction=0.5)), needy, fixed("c", 99)], "") == "a50 b15 c "


@pytest.mark.parametrize("seconds", [40, float("inf")], ids=["time", "steps"])
def test_a_job_that_is_stopped_at_any_event_resumes_to_the_same_end(seconds, tmp_path):
    def stages():
        steps = None if seconds == 40 else 7
        return [counting("a", Cost(steps, 0.25)), fixed("b", 4), counting("c", Cost(steps, 1))]

    def run(folder, saved, stop_at):
        stop, events = threading.Event(), []
        runner = runner_for(seconds, lambda event: (events.append(event), len(events) == stop_at and stop.set()), stop)
        runner.journal = Journal(folder, saved)
        if not saved:
            runner.journal.begin({})
        return runner.run(stages(), ""), len(events)

    expected, events = run(tmp_path / "whole", None, 0)
    for stop_at in range(1, events - 1):
        with pytest.raises(Stopped):
            run(folder := tmp_path / str(stop_at), None, stop_at)
        Time.now += 1000
        assert run(folder, read_journal(folder), 0)[0] == expected, stop_at


def test_a_job_that_resumes_after_a_result_has_only_the_time_that_was_left(tmp_path):
    (backup := tmp_path / "unfinished.1 copy.npz").touch()
    journal = Journal(tmp_path)
    journal.finish_result("field", seconds=90)
    runner = runner_for(100)
    runner.journal = Journal(tmp_path, read_journal(tmp_path))
    assert runner.run([fixed("a", 4), counting("b", Cost(time_fraction=1))], "") == "a b6 "
    runner.journal.remove()
    assert list(tmp_path.iterdir()) == [backup]

from bakelight.progress import silent
from bakelight.training import journal, loop


class Stalling:
    now = 0.0

    def step(self, progress):
        self.now += 100 if progress > 0.7 else 1


def test_a_stall_is_not_taken_from_later_stages_nor_a_blocked_report_from_any(monkeypatch):
    learner = Stalling()
    monkeypatch.setattr(journal, "working_time", lambda: learner.now)
    whole = loop.Budget(deadline=20)
    loop.run("first", learner, whole.earlier(10), silent, checks=0)
    assert whole.seconds == 10

    monkeypatch.setattr("bakelight.compute.host.clock.working_time", lambda: learner.now)
    whole.journal.off_the_clock(learner.step)(1)
    assert whole.seconds == 10

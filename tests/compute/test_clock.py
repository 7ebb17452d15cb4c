"""The clock is given a made-up time, so nothing here waits."""

from types import SimpleNamespace

import pytest

from bakelight.compute.host import clock


@pytest.fixture
def work(monkeypatch):
    """Lets some wall-clock and processor time pass, and gives how much of it counted."""
    now = {"wall": 0.0, "cpu": 0.0}
    monkeypatch.setattr(
        clock, "time", SimpleNamespace(perf_counter=lambda: now["wall"], process_time=lambda: now["cpu"])
    )
    monkeypatch.setattr(clock, "_clock", clock._WorkClock())
    monkeypatch.setattr(clock, "_HEARTBEAT_SECONDS", 1000)
    return lambda wall, cpu: clock.seconds_taken(lambda: now.update(wall=now["wall"] + wall, cpu=now["cpu"] + cpu))


def test_a_pause_does_not_count_and_a_long_call_or_a_short_wait_does(work):
    with clock.excluding_pauses():
        assert [work(40, 0.1), work(5, 5), work(0.125, 0)] == [0, 5, 0.125]
    assert work(40, 0) == 40  # with no heartbeat, a wait cannot be told from a pause


def test_a_pause_while_compiling_is_left_out_once(work):
    with clock.excluding_pauses():
        clock._clock.on_start(None)
        work(3, 3), work(40, 0)
        clock._clock.on_end(None)
        work(1, 1)
    assert clock.working_time() == 1

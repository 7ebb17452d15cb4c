"""A short, seeded run of benchmarks/fuzz_browser.py."""

from itertools import islice

import pytest


@pytest.fixture
def fuzzer(browser):
    import fuzz_browser  # it needs Playwright, without which `browser` skips the test

    return fuzz_browser


def test_damaged_files_are_drawn_or_clearly_refused(browser, fuzzer):
    results = list(fuzzer.results(browser, islice(fuzzer.cases(seed=0), 40)))
    assert not [(case.story, *rest) for case, *rest in results if rest[0] not in fuzzer.CLEAR_OUTCOMES]
    assert {"drawn", "damaged"} <= {result.outcome for result in results}


def test_the_fuzzer_notices_a_large_allocation(browser, fuzzer, tree, monkeypatch):
    monkeypatch.setattr(fuzzer, "MOST_ARRAY_BYTES", 1000)
    (result,) = fuzzer.results(browser, [fuzzer.Case("intact", tree.to_bytes())])
    assert result.outcome == "giant allocation"

import re
import subprocess
import sys
import warnings
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core import event

from bakelight import BakelightWarning
from bakelight.compute import cache, kernel, kernel_function
from bakelight.compute.host import cache_files


def _double(item, values):
    values[item] *= 2


def compiles(dtype=np.float32):
    """Whether a process that has not met the kernel would compile it. It must work either way."""
    values = np.arange(5, dtype=dtype)
    with event.install_recorder("numba:compile") as compilations:
        kernel(grain=8)(_double)(len(values), values)
    assert values.tolist() == [0, 2, 4, 6, 8]
    return bool(compilations.buffer)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    numba.config.reload_config()
    cache._warn_once.cache_clear()
    yield tmp_path / "bakelight"
    monkeypatch.undo()
    numba.config.reload_config()


def test_each_signature_is_compiled_once(folder):
    assert [compiles(dtype) for dtype in (np.float32, np.int32) * 2] == [True, True, False, False]
    assert len(list(folder.iterdir())) == 2


@pytest.mark.parametrize("damage", [lambda _: b"", lambda b: b[: len(b) // 2], lambda b: b[:999] + b[:9] + b[1008:]])
def test_a_damaged_file_is_made_again(folder, damage):
    compiles()
    (file,) = folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_with_nowhere_to_write_kernels_still_run_and_one_warning_says_what_to_set(folder):
    folder.touch()  # a file is in the way, which stops root too
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert compiles() and compiles()
    assert [(each.category, "NUMBA_CACHE_DIR" in str(each.message)) for each in caught] == [(BakelightWarning, True)]


def test_the_users_folder_stands_in_for_the_packages(folder, monkeypatch):
    folder.touch()
    monkeypatch.setattr(cache_files, "cache_folders", lambda: [folder, folder.with_name("home")])
    with warnings.catch_warnings(action="error"):
        assert [compiles(), compiles()] == [True, False]


def test_processes_that_compile_at_once_keep_each_others_work(folder):
    script = """
import sys, numpy as np
from numba.core import event
from bakelight.compute import kernel

@kernel(grain=8)
def double(item, values):
    values[item] *= 2

print(flush=True)
sys.stdin.read()
with event.install_recorder("numba:compile") as compilations:
    for dtype in sys.argv[1:]:
        double(3, values := np.arange(3, dtype=dtype))
        assert values.tolist() == [0, 2, 4]
print(bool(compilations.buffer))
"""
    command, dtypes = [sys.executable, "-c", script], ["float32", "int32", "int32"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    racers = [subprocess.Popen([*command, dtype], **pipes) for dtype in dtypes]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.close()
    for racer in racers:
        with racer:
            assert racer.wait() == 0
    assert subprocess.check_output([*command, *dtypes], input="", text=True).strip() == "False"


def test_the_key_follows_helpers_and_constants():
    def key(helper, constant):
        scope = {"kernel_function": kernel_function, "LIMIT": constant}
        exec(f"helper = kernel_function(lambda {helper})\nbody = kernel_function(lambda x: helper(x))", scope)
        return cache.digest(scope["body"])

    assert key("x: x + LIMIT", 1) == key("x: x + LIMIT", 1)
    constants = 1, 2, (1, 2), (1, 3), np.array([1, 2]), np.array([1, 3])
    helpers = "x: x + LIMIT", "x: x - LIMIT", "x, y=LIMIT: x + y"
    assert len({key(helper, constant) for helper in helpers for constant in constants}) == 18


def test_the_key_covers_every_module_that_generates_code_and_leaves_out_the_hosts():
    sources = set(Path(cache.__file__).parent.rglob("*.py"))
    generates = re.compile(r"(from|import) llvmlite|numba\.extending|njit|compile_ptx|kernel_function")
    assert {path for path in sources if generates.search(path.read_text("utf-8"))} <= set(cache.compiler_sources())
    assert Path(cache_files.__file__) in sources - set(cache.compiler_sources())

"""The CPU and memory limits that Linux control groups, v1 or v2, put on this process.

A limit on any ancestor of the process's group binds it too. With no limit, or no cgroups, the answer is infinite.
"""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

PROC = Path("/proc/self")


def cpu_quota(proc: Path = PROC) -> float:
    """The CPU seconds allowed in each second, which need not be a whole number."""
    quotas = [math.inf]
    for group in _groups("cpu", proc):
        v1 = _read(group / "cpu.cfs_quota_us") + " " + _read(group / "cpu.cfs_period_us")
        match (_read(group / "cpu.max") or v1).split():
            case [quota, period] if max(_limit(quota), _limit(period)) < math.inf:
                quotas.append(_limit(quota) / _limit(period))
    return min(quotas)


def memory_quota(proc: Path = PROC) -> float:
    """The bytes above which the process is killed or, for `memory.high`, slowed to a crawl."""
    limits = []
    for group in _groups("memory", proc):
        limits += [_read(group / name) for name in ("memory.max", "memory.high", "memory.limit_in_bytes")]
        # v1 also tells of ancestors that a container cannot see.
        limits += re.findall(r"hierarchical_memory_limit (\d+)", _read(group / "memory.stat"))
    return min(map(_limit, limits), default=math.inf)


def _groups(controller: str, proc: Path) -> Iterator[Path]:
    """The folders of the process's group and of its visible ancestors, wherever this controller may be mounted."""
    paths: dict[str, PurePosixPath] = {}  # by v1 controller, and "" for v2
    for controllers, path in re.findall(r"^\d+:([^:\n]*):(.*)$", _read(proc / "cgroup"), re.MULTILINE):
        paths |= dict.fromkeys(controllers.split(","), PurePosixPath(path))
    mount_line = r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S* (\S+)$"
    for root, mount, kind, options in re.findall(mount_line, _read(proc / "mountinfo"), re.MULTILINE):
        if kind == "cgroup" and controller not in options.split(","):
            continue
        if (path := paths.get(controller if kind == "cgroup" else "")) is None:
            continue
        # A container often has its own group mounted as the top, while `path` still names it as the host does.
        top = _unescaped(root)
        parts = path.relative_to(top).parts if path.is_relative_to(top) and ".." not in path.parts else ()
        yield from (Path(_unescaped(mount), *parts[:depth]) for depth in range(len(parts) + 1))


def _unescaped(path: str) -> str:
    """`mountinfo` writes a space as \\040."""
    return re.sub(r"\\([0-7]{3})", lambda digits: chr(int(digits[1], 8)), path)


def _limit(text: str) -> float:
    """No limit is spelt "max" in v2, and -1 in v1."""
    return int(text) if text.isdecimal() and int(text) > 0 else math.inf


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""

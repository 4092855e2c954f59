"""How much memory this process and its children may have."""

import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

_CGROUP_FILES = {"": ("memory.max", "memory.high"), "memory": ("memory.limit_in_bytes",)}
"""By controller, of which version 2 names none."""


def granted_memory(root: Path = Path("/")) -> int:
    """Return the least of the machine's memory, its cgroups' limits and `ulimit`'s, in bytes."""
    ulimits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    limits = psutil.virtual_memory().total, *_cgroup_limits(root), *ulimits
    return min(limit for limit in limits if limit > 0)


def _cgroup_limits(root: Path) -> Iterator[int]:
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controller, path = line.split(":", 2)
        # An ancestor's limit holds too, and a container sees its own group as the root.
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            for name in _CGROUP_FILES.get(controller, ()):
                with suppress(OSError, ValueError):  # No such group here, or a limit of "max".
                    yield int((root / "sys/fs/cgroup" / controller / folder / name).read_text())

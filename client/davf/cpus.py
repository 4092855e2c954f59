"""How many CPUs there are to share out."""

import os
from contextlib import suppress
from pathlib import Path

_QUOTAS = ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]  # Versions 2 and 1.


def granted_cpus(cgroups: Path = Path("/sys/fs/cgroup")) -> int:
    """Count the CPUs that this process may really use, a container's quota included."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in _QUOTAS:
        with suppress(OSError, ValueError):  # No such cgroup, or a quota of "max".
            words = [word for name in names for word in (cgroups / name).read_text().split()]
            quota, period = map(int, words)
            if quota > 0:
                return max(1, min(cpus, quota // period))
    return cpus

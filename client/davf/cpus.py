"""How many CPUs there are to share out."""

import os
from pathlib import Path


def granted_cpus() -> int:
    """Count the CPUs that this process may really use, a container's quota included."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return max(1, min(cpus, int(quota) // int(period)))
    except (OSError, ValueError):  # No cgroup, or a quota of "max".
        return cpus

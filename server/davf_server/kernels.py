"""Compiles the numba kernels, or loads them from their cache, before a request needs them.

Installing runs `python -m davf_server.kernels`, so that even a first server finds them cached.
"""

from davf_server.diffusion import solve
from davf_server.graph import keys, radius, routes


def load_common() -> None:
    """Load what nearly every diffusion uses."""
    solve.warm()
    routes.warm()


def load_all() -> None:
    """Load every kernel."""
    load_common()
    keys.warm()
    radius.warm()


if __name__ == "__main__":
    load_all()

"""The grids of the tabular experiments."""

from dataclasses import dataclass, replace

from davf_agents.envs.grid import FourRooms, Grid, Maze

GAMMA = 0.99


@dataclass(frozen=True)
class Task:
    """A kind of grid, and how long an agent is given to converge in it."""

    maze: bool
    size: int
    budget: int
    """Several times what one-step actor-critic needs."""
    slip: float = 0.0

    def grid(self, seed: int) -> Grid:
        """Return the grid. Each seed has a maze of its own."""
        return Maze(self.size, seed, self.slip) if self.maze else FourRooms(self.size, self.slip)


STEADY = {
    "fourrooms13": Task(False, 13, 100_000),
    "fourrooms22": Task(False, 22, 750_000),
    "fourrooms29": Task(False, 29, 2_500_000),
    "maze25": Task(True, 25, 5_000_000),
    "maze41": Task(True, 41, 25_000_000),
}
TASKS = STEADY | {
    f"{name}-slip": replace(STEADY[name], slip=0.2) for name in ("fourrooms29", "maze25", "maze41")
}

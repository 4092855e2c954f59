"""Two of Gymnasium's classic control tasks, paying 1 at the goal and nothing on the way."""

import math
from typing import Any

import numpy as np
from gymnasium.envs.classic_control import AcrobotEnv, MountainCarEnv

from davf.arrays import AnyArray

Step = tuple[AnyArray, float, bool, bool, dict[str, Any]]


class SparseMountainCar(MountainCarEnv):
    """Rock an underpowered car out of a valley."""

    def step(self, action: int) -> Step:
        """Follow Gymnasium's dynamics on plain floats: its checks cost more than a learner does."""
        if action not in (0, 1, 2):
            raise ValueError(f"the action must be 0, 1 or 2; got {action!r}")
        position, velocity = map(float, self.state)
        velocity += (int(action) - 1) * self.force - math.cos(3 * position) * self.gravity
        velocity = min(max(velocity, -self.max_speed), self.max_speed)
        position = min(max(position + velocity, self.min_position), self.max_position)
        if position == self.min_position and velocity < 0:
            velocity = 0.0
        self.state = position, velocity
        if self.render_mode == "human":
            self.render()  # type: ignore[no-untyped-call]
        arrived = position >= self.goal_position and velocity >= self.goal_velocity
        return np.array(self.state, np.float32), float(arrived), arrived, False, {}


class SparseAcrobot(AcrobotEnv):
    """Swing the tip of a two-link pendulum above a line."""

    def step(self, a: int) -> Step:
        """Pay for the step that ends the episode."""
        observation, _, arrived, truncated, info = super().step(a)  # type: ignore[no-untyped-call]
        return observation, float(arrived), arrived, truncated, info

"""The paper's SparseHalfCheetah, which needs the `mujoco` extra."""

from typing import Any

from gymnasium.envs.mujoco.half_cheetah_v5 import HalfCheetahEnv

from davf.arrays import AnyArray

FINISH_LINE = 5.0


class SparseHalfCheetah(HalfCheetahEnv):
    """Pays 1 for every step spent beyond x = 5. The observation does not hold x."""

    def step(self, action: AnyArray) -> tuple[AnyArray, Any, bool, bool, dict[str, Any]]:
        """Replace the reward for speed, and its parts in `info`, by the reward for distance."""
        observation, _, terminated, truncated, info = super().step(action)  # type: ignore[no-untyped-call]
        x = info["x_position"]
        return observation, float(x > FINISH_LINE), terminated, truncated, {"x_position": x}

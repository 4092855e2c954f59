"""MiniGrid's DoorKey as a fully observed task. It needs the `minigrid` package."""

from typing import Any

import gymnasium as gym
from minigrid.envs.doorkey import DoorKeyEnv
from minigrid.wrappers import FullyObsWrapper, ImgObsWrapper


class DoorKey(gym.Wrapper[Any, Any, Any, Any]):
    """One layout, seen from above, with no mission string."""

    metadata = DoorKeyEnv.metadata

    def __init__(self, size: int = 8, layout: int = 0, render_mode: str | None = None) -> None:
        env = DoorKeyEnv(size, render_mode=render_mode)
        super().__init__(ImgObsWrapper(FullyObsWrapper(env)))  # type: ignore[no-untyped-call]
        self._layout = layout

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Begin again in the same layout, which is all that MiniGrid draws at random."""
        return self.env.reset(seed=self._layout, options=options)

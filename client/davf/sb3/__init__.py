"""Callbacks and replay buffers for Stable-Baselines3. This imports torch and that library."""

from davf.sb3.critic import DiffuseCritic
from davf.sb3.replay import ShapedReplayBuffer
from davf.sb3.replay_goals import ShapedHerReplayBuffer
from davf.sb3.routes import FollowRoutes

__all__ = ["DiffuseCritic", "FollowRoutes", "ShapedHerReplayBuffer", "ShapedReplayBuffer"]

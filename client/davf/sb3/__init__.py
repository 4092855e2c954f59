"""Callbacks for Stable-Baselines3's on-policy learners. This imports torch and that library."""

from davf.sb3.critic import DiffuseCritic
from davf.sb3.routes import FollowRoutes

__all__ = ["DiffuseCritic", "FollowRoutes"]

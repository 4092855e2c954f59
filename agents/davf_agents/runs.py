"""The runs that one agent makes on a server."""

import re
import secrets
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

import davf


def unique_name(*words: object) -> str:
    """Return a run name that says what it is for, and that no other process will choose."""
    stem = re.sub(r"[^A-Za-z0-9]+", "-", " ".join(map(str, words))).strip("-")
    return f"{stem[:56]}-{secrets.token_hex(3)}"


@dataclass
class Runs:
    """Creates runs on demand, so that an agent chooses its own settings but not its name."""

    client: davf.Client
    name: str
    shared: bool = False
    """Whether to join a run of this name if there is one."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The user's run settings, which override the agent's, and the group and config."""
    created: list[davf.Run] = field(default_factory=list)

    def create(self, env: gym.Env[Any, Any], **settings: Any) -> davf.Run:
        """Return a run for an environment's spaces. `settings` are those of `create_run`."""
        run = self.client.create_run(
            f"{self.name}-{len(self.created) + 1}" if self.created else self.name,
            env.observation_space,
            env.action_space,
            exist_ok=self.shared,
            **settings | self.settings,
        )
        self.created.append(run)
        return run

"""The reward profile: the one place that decides what a goal is, and whether rewards are dense."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from davf.arrays import Bools, Floats
from davf.records import RewardProfile

# Ordinary steps are sampled as the first episodes open, before the agent has learned to do better.
OPENING_STEPS, _FEWEST, _SAMPLE = 32, 3, 512
_DEVIATIONS = 5  # A reward within so many median deviations of the ordinary one is ordinary too.
_ROUNDING = 1e-6


@dataclass
class Evidence:
    """What a run has seen of its rewards."""

    openings: list[list[float]] = field(default_factory=list)
    """For a sample of steps that did not end the task, the reward and the one before it."""
    best_ending: float = -np.inf
    highest: float = 0.0
    lowest: float = 0.0
    reported: bool = False

    def after(
        self, rewards: Floats, previous: Floats, terminal: Bools, opening: Bools, reported: bool
    ) -> "Evidence":
        """Return this with some more steps. `previous` has the reward before each, or NaN."""
        openings, best = self.openings, self.best_ending
        if room := _SAMPLE - len(openings):
            sample = np.flatnonzero(opening & ~terminal)[:room]
            openings = openings + np.column_stack([rewards[sample], previous[sample]]).tolist()
        best = float(rewards[terminal].max(initial=best))
        extremes = float(rewards.max(initial=self.highest)), float(rewards.min(initial=self.lowest))
        return Evidence(openings, best, *extremes, self.reported or reported)

    def profile(self, fixed: dict[str, Any]) -> RewardProfile:
        """Work the profile out, but for the fields that the user has `fixed`."""
        rewards, previous = np.array(self.openings or [[0.0, np.nan]]).T
        # An agent may soon find a goal and stay there, but a bonus is paid from the first step.
        is_bonus = np.mean(rewards > 0) > 0.75 and rewards[0] > 0
        ordinary = rewards if is_bonus else rewards[rewards <= 0]
        is_free = len(rewards) < _FEWEST or np.sum(ordinary == 0) >= len(ordinary) / 4
        step = fixed.get("step_reward", 0.0 if is_free else _median(ordinary))
        margin = _DEVIATIONS * _median(np.abs(ordinary - step))
        rounding = _ROUNDING * abs(step)

        # Where every step costs the same, a free one is a goal. Among other costs it must pay.
        goal_above = step + margin + rounding if step > 0 else 0.0 if margin else -rounding
        success_above = goal_above = fixed.get("goal_above", goal_above + 0.0)
        if (
            step < 0
        ):  # To end the costs is a success, unless at a penalty, or some ending pays more.
            success_above = min(goal_above, max(step, self.best_ending) - margin - rounding)

        # Rewards guide by themselves if goals are common, or if they vary and do so smoothly.
        frequency = np.mean((rewards > goal_above) & (previous <= goal_above))
        changes = np.square(rewards - previous)
        changes = changes[changes > 0]  # Standing still says nothing of smoothness.
        smoothness = 1 - changes.mean() / (2 * rewards.var()) if margin and len(changes) else 0
        density = max(_ramp(frequency, 0.05, 0.15), _ramp(smoothness, 0.4, 0.7))
        if step > 0 and self.highest <= goal_above:  # Staying alive is all that there is to do.
            density = 1.0
        scale = max(self.highest, -self.lowest)
        found = RewardProfile(step, goal_above, success_above, scale, density, self.reported)
        return replace(found, **fixed)


def was_mistaken(old: RewardProfile, best_ending: float, new: RewardProfile) -> bool:
    """Whether the goals so far have proved to be failures, a bonus, or not the task's own."""
    demoted = old.success_above < best_ending <= new.success_above
    return not old.reported and (new.reported or demoted or old.step_reward <= 0 < new.step_reward)


def _median(numbers: Floats) -> float:
    """Return the upper median, which is one of the numbers."""
    return float(np.sort(numbers)[len(numbers) // 2]) if len(numbers) else 0.0


def _ramp(number: float, low: float, high: float) -> float:
    return float(np.clip((number - low) / (high - low), 0, 1))

"""Checkpoints of formats 1 and 2, which had no reward profile."""

from typing import Any

import numpy as np

from davf.arrays import AnyArray
from davf_server.experience.profile import Evidence


def upgrade(state: dict[str, Any], arrays: dict[str, AnyArray]) -> None:
    """Take evidence from the rewards that were kept, and count the goals that paid nothing."""
    evidence = Evidence()
    for epoch, tally in (item for item in state["tallies"] if item[1]["transitions"]):
        held = {
            key.partition("/")[2]: a for key, a in arrays.items() if key.startswith(f"{epoch}/")
        }
        if "tails" in held:
            rewards, ends = held["reward_sums"] / held["counts"], held["terminated"]
            previous = np.full(len(rewards), np.nan)
        else:
            rewards, lasts = held["rewards"], np.cumsum(held["lengths"]) - 1
            ends, previous = (
                np.isin(np.arange(len(rewards)), lasts[held["terminated"]]),
                np.roll(rewards, 1),
            )
            previous[lasts + 1 - held["lengths"]] = arrays.pop(f"{epoch}/previous_rewards")
        evidence = evidence.after(rewards, previous, ends, ~ends, reported=False)
        found = ends & (rewards <= 0) & evidence.profile({}).is_gain(rewards, ends)
        if "tails" in held:
            found = found * held["counts"]
            np.add.at(held["goals"], held["tails"], found)
        else:
            arrays[f"{epoch}/goals"] = found | (rewards > 0) & (previous <= 0)
        for counts in (tally, state["counts"]):
            counts["goals"] += int(found.sum())
    state["evidence"] = vars(evidence)

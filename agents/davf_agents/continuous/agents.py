"""The continuous learners as agents for `davf-agent train`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from davf import InvalidInput
from davf_agents.continuous.arms import ACTOR_CRITIC, ARMS, PPO, learn
from davf_agents.continuous.episodes import Env
from davf_agents.runs import Runs

_DIFFUSING = ("davf", "algorithm1")


def _train(learner: str, env: Env, runs: Runs, seed: int, options: Mapping[str, Any]) -> None:
    """The option `arm` chooses the help that the learner gets. The rest are for diffusions."""
    options = dict(options)
    arm = str(options.pop("arm", "davf"))
    if arm not in ARMS:
        raise InvalidInput(f"there is no arm {arm!r}; use {', '.join(ARMS)}")
    if options and not arm.startswith(_DIFFUSING):
        raise InvalidInput(f"the {arm} arm makes no diffusions; leave out {', '.join(options)}")
    learn(learner, arm, runs, [env], seed, options=options)


train_rbf = partial(_train, ACTOR_CRITIC)
train_ppo = partial(_train, PPO)

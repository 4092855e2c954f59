"""The ways of helping a learner that the experiments compare."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from gymnasium import spaces
from gymnasium.wrappers import StickyAction

from davf import InvalidInput
from davf.wrappers import RecordTransitions, ShapeReward
from davf_agents.continuous.episodes import Env
from davf_agents.continuous.rivals import CountBonus, HistoryShaping, RewardModel
from davf_agents.runs import Runs

if TYPE_CHECKING:
    from davf_agents.continuous.actor_critic import ActorCritic

ACTOR_CRITIC, PPO = "actor_critic", "ppo"

# Where a rival's best settings in the tuning experiments are not the learner's own and a strength
# of 1. That is a repeat probability, a first visit's bonus, or a multiple of the largest return.
TUNED: dict[str, dict[str, dict[str, float]]] = {
    ACTOR_CRITIC: {
        "sticky": {"step_size": 3e-4, "strength": 0.9},
        "count": {"step_size": 3e-4, "strength": 0.01},
    },
    PPO: {"optimistic": {"strength": 3}, "sticky": {"strength": 0.8}, "count": {"strength": 0.1}},
}


@dataclass(frozen=True)
class Setup:
    """What an arm may use."""

    learner: str
    envs: Sequence[Env]
    runs: Runs
    seed: int
    gamma: float
    strength: float
    options: Mapping[str, Any]
    """For the diffusions."""

    @property
    def best_value(self) -> float:
        """The largest discounted return, which the rivals are told and our defaults are not."""
        pays_every_step = type(self.envs[0].unwrapped).__name__ == "SparseHalfCheetah"
        return 1 / (1 - self.gamma) if pays_every_step else 1.0


@dataclass(frozen=True)
class Aid:
    """The copies of the task as the learner is to see them, and arguments for the learner."""

    envs: Sequence[Env]
    arguments: Mapping[str, Any] = field(default_factory=dict)


def learn(
    learner: str,
    arm: str,
    runs: Runs,
    envs: Sequence[Env],
    seed: int,
    settings: Mapping[str, float] | None = None,
    options: Mapping[str, Any] | None = None,
) -> None:
    """Learn for ever with an arm's help, at its tuned settings unless others are given."""
    arguments: dict[str, Any] = {**TUNED[learner].get(arm, {}), **(settings or {})}
    gamma, strength = runs.settings.get("gamma", 0.99), arguments.pop("strength", 1.0)
    aid = ARMS[arm](Setup(learner, envs, runs, seed, gamma, strength, options or {}))
    # By name, since one learner needs Numba and the other torch, and both are slow to import.
    function = resolve_name(f"{__package__}.{learner}:{learner}")
    with ExitStack() as stack:
        wrapped = [stack.enter_context(env) for env in aid.envs]
        function(wrapped, seed, gamma, **arguments, **aid.arguments)


def _plain(setup: Setup) -> Aid:
    return Aid(setup.envs)


def _algorithm1(setup: Setup) -> Aid:
    from davf_agents.continuous import algorithm1

    run = algorithm1.radius_run(setup.runs, setup.envs[0])
    options = {**algorithm1.authors_options(setup.envs[0], setup.seed), **setup.options}
    if setup.learner == PPO:
        return Aid(setup.envs, {"callback": algorithm1.ppo_callback(run, options)})
    env = RecordTransitions(setup.envs[0], run)

    def diffuse(agent: "ActorCritic") -> None:
        env.flush()
        algorithm1.teach(agent, run.diffuse(**options))

    return Aid([env], {"at_first_goal": diffuse})


def _davf(setup: Setup) -> Aid:
    run = setup.runs.create(setup.envs[0])
    return Aid([ShapeReward(env, run, blocking=True, **setup.options) for env in setup.envs])


def _routes(setup: Setup) -> Aid:
    if setup.learner != PPO:
        raise InvalidInput(f"only ppo follows routes; got {setup.learner}")
    from davf.sb3 import FollowRoutes

    return Aid(setup.envs, {"callback": FollowRoutes(setup.runs.create(setup.envs[0]))})


def _optimistic(setup: Setup) -> Aid:
    return Aid(setup.envs, {"optimism": setup.strength * setup.best_value})


def _sticky(setup: Setup) -> Aid:
    return Aid([StickyAction(env, setup.strength) for env in setup.envs])


def _normalised(arm: Callable[[Setup], Aid], setup: Setup) -> Aid:
    space = setup.envs[0].observation_space
    if setup.learner != PPO or not isinstance(space, spaces.Box):
        raise InvalidInput(f"only ppo normalises, and only a Box; got {setup.learner} and {space}")
    aid = arm(setup)
    return Aid(aid.envs, {**aid.arguments, "normalise": True})


def _count(setup: Setup) -> Aid:
    visits: Counter[bytes] = Counter()
    return Aid([CountBonus(env, setup.strength, visits, setup.seed) for env in setup.envs])


def _history(setup: Setup) -> Aid:
    scale, model = setup.strength * setup.best_value, RewardModel()
    return Aid([HistoryShaping(env, scale, model, setup.gamma) for env in setup.envs])


ARMS: dict[str, Callable[[Setup], Aid]] = {
    "plain": _plain,
    "algorithm1": _algorithm1,
    "davf": _davf,
    "routes": _routes,
    "optimistic": _optimistic,
    "sticky": _sticky,
    "count": _count,
    "history": _history,
    "normalised": partial(_normalised, _plain),
    "algorithm1+normalised": partial(_normalised, _algorithm1),
    "davf+normalised": partial(_normalised, _davf),
    "routes+normalised": partial(_normalised, _routes),
    "history+normalised": partial(_normalised, _history),
}

"""Figure 2's data: what one diffusion says of MountainCar, beside what training arrives at."""

from collections.abc import Sequence
from typing import Any

from scipy.stats import spearmanr

from davf.wrappers import RecordTransitions
from davf_agents.continuous import algorithm1
from davf_agents.continuous.actor_critic import ActorCritic, actor_critic
from davf_agents.continuous.episodes import Env, train
from davf_agents.continuous.figures import draw_values
from davf_agents.experiment.plan import Experiment, Outcome, Trial
from davf_agents.runs import Runs

_GRAPH_OPTIONS = ("radius", "weights", "max_neighbours", "labelled")


def play(trial: Trial, runs: Runs) -> Outcome:
    """Run Algorithm 1, and score how well its table ranks the states as the final critic does."""
    found: dict[str, Any] = {}

    def learn(envs: Sequence[Env], seed: int) -> None:
        run = algorithm1.radius_run(runs, envs[0])
        options = algorithm1.authors_options(envs[0], seed)

        def diffuse(agent: ActorCritic) -> None:
            env.flush()
            default = run.diffuse(**{name: options[name] for name in _GRAPH_OPTIONS})
            found.update(agent=agent, default=default, authors=run.diffuse(**options))
            algorithm1.teach(agent, found["authors"])

        with RecordTransitions(envs[0], run) as env:
            actor_critic([env], seed, at_first_goal=diffuse)

    if not train(learn, f"davf/{trial.task}-v0", trial.seed, episodes=1000).solved_at:
        return Outcome(None)
    states = found["authors"].nodes
    values = {name: found[name].values(states) for name in ("authors", "default")}
    critic = found["agent"].values(states)
    rho = {name: round(spearmanr(values[name], critic).statistic, 2) for name in values}
    columns = {"states": states, "critic": critic, **values}
    details = {name: column.astype(float).round(4) for name, column in columns.items()}
    return Outcome(rho["authors"], {"default_rho": rho["default"], **details})


VALUES = Experiment(
    cells=[("SparseMountainCar", "algorithm1")],
    seeds=range(3),
    play=play,
    metric="rank correlation with the trained critic",
    lower_is_better=False,
    report=draw_values,
)

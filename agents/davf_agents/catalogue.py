"""The bundled agents and experiments, by name. Each is imported only when it is chosen."""

from pkgutil import resolve_name
from typing import Any, NamedTuple


class Entry(NamedTuple):
    """Where something is defined, and a line about it for `--help`."""

    target: str
    help: str

    def load(self) -> Any:
        """Import it."""
        return resolve_name(f"davf_agents.{self.target}")


# Each is a `davf_agents.training.Agent`.
AGENTS = {
    "guided": Entry("tabular.agents:guided", "acts on served action values; discrete spaces"),
    "algorithm1": Entry("tabular.agents:diffused", "actor-critic, its critic diffused; discrete"),
    "plain": Entry("tabular.agents:plain", "actor-critic alone; discrete spaces"),
    "ppo": Entry("continuous.agents:train_ppo", "SB3's PPO in ShapeReward, or --option arm=NAME"),
    "served": Entry(
        "levels.served:train_served", "samples from the served network; discrete actions"
    ),
    "planner": Entry("mazes.online:follow_planner", "asks the planner; goal environments"),
    "rbf": Entry("continuous.agents:train_rbf", "the paper's MountainCar actor-critic, likewise"),
}

# Each is a `davf_agents.experiment.plan.Experiment`.
EXPERIMENTS = {
    "tabular": Entry("tabular.experiments:GRIDS", "every arm on the grids; figures 1 and 3"),
    "guided": Entry("tabular.gym_tasks:GYM_TASKS", "Taxi, CliffWalking, FrozenLake and DoorKey"),
    "tabular-tuning": Entry("tabular.tuning:TUNING", "finds the settings that `tabular` uses"),
    "mountain-car": Entry("continuous.experiments:MOUNTAIN_CAR", "actor-critic; figure 4"),
    "mountain-car-values": Entry("continuous.values:VALUES", "figure 2"),
    "mountain-car-wide": Entry("continuous.experiments:AUTHORS_NETWORK", "400 hidden units"),
    "half-cheetah": Entry("continuous.experiments:HALF_CHEETAH", "PPO; figure 4; needs MuJoCo"),
    "paper-mountain-car": Entry("continuous.paper:MOUNTAIN_CAR", "on the authors' settings"),
    "paper-half-cheetah": Entry("continuous.paper:HALF_CHEETAH", "likewise; needs MuJoCo"),
    "ppo-goals": Entry("continuous.experiments:PPO_GOALS", "PPO on sparse MountainCar and Acrobot"),
    "ppo-dense": Entry("continuous.experiments:DENSE", "PPO on CartPole and Pendulum"),
    "generated": Entry("generated.experiments:TABULAR", "is ShapeReward ever worse? Tabular"),
    "generated-deep": Entry("generated.experiments:DEEP", "the same, with PPO and DQN"),
    "generated-routes": Entry("generated.experiments:ROUTES", "is FollowRoutes ever worse?"),
    "minigrid": Entry("levels.experiments:MINIGRID", "a new level every episode; needs minigrid"),
    "minigrid-seconds": Entry("levels.experiments:SECONDS", "by the clock; use --workers 1"),
    "minigrid-race": Entry(
        "levels.experiments:RACE", "four agents on one of those, in two minutes"
    ),
    "maze-logs": Entry(
        "mazes.experiments:LOGS", "the planner on OGBench and PointMaze; needs mazes"
    ),
    "maze-online": Entry("mazes.experiments:ONLINE", "PointMaze with a new goal each episode"),
    "maze-dimensions": Entry("mazes.dimensions:DIMENSIONS", "where the planner stops working"),
    "minigrid-tuning": Entry("levels.experiments:TUNING", "tunes the rivals of `minigrid`"),
    "replay": Entry("replay.experiments:REPLAY", "DQN and SAC, with ShapedReplayBuffer"),
    "generated-tuning": Entry("generated.experiments:TUNING", "tunes the tabular learners"),
    "mountain-car-tuning": Entry("continuous.experiments:TUNE_ACTOR_CRITIC", "tunes the rivals"),
    "ppo-tuning": Entry("continuous.experiments:TUNE_PPO", "tunes PPO's rivals"),
}

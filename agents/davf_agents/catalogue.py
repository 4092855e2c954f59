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
    "guided": Entry("tabular.guided:train", "acts on served action values; discrete spaces"),
    "algorithm1": Entry(
        "tabular.algorithm1:train", "actor-critic whose critic is diffused; discrete spaces"
    ),
    "plain": Entry("tabular.algorithm1:train_plain", "actor-critic alone; discrete spaces"),
}

# Each is a `davf_agents.experiment.plan.Experiment`.
EXPERIMENTS = {
    "tabular": Entry("tabular.experiments:GRIDS", "every arm on the grids; figures 1 and 3"),
}

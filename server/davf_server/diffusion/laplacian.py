"""`laplacian`: the paper's eq. 2, the discounted value of a walk over the graph."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from davf_server.diffusion import novelty, potentials, undirected
from davf_server.diffusion.model import Model
from davf_server.diffusion.problem import Problem, Report, Solution
from davf_server.diffusion.rewards import rewarded
from davf_server.diffusion.sweeps import Values, fixed_point, logarithms
from davf_server.options import Options


@dataclass(frozen=True, eq=False)
class Equation:
    """`V = r + γPV` for one signal, with what is needed to publish its solution."""

    model: Model
    is_novelty: bool
    is_score: bool
    default_value: float

    @classmethod
    def of(cls, problem: Problem, signal: str, links: sparse.csr_array | None) -> "Equation":
        """Return the equation on undirected `links`, or without them on the observed walk."""
        if links is None:
            walk = Model.of(problem.graph, problem.gamma)
        else:
            walk = undirected.walk(problem, links)
        if novelty.resolve(problem, signal) == "novelty":
            return cls(novelty.of_states(problem, walk), True, True, 1.0)
        model, default = rewarded(problem, walk)
        if links is not None:
            model = undirected.hold_goals(problem, model)
        return cls(model, False, problem.named_sinks, default)

    def publish(self, values: Values) -> Solution:
        """Return the values with their potentials, units and defaults."""
        if self.is_novelty:
            shaping, unknown = potentials.of_novelty(values.plain)
        else:
            shaping, unknown = potentials.of_returns(values, self.default_value)
        return Solution(
            values=values.plain,
            potentials=shaping,
            units="score" if self.is_score else "return",
            signal="novelty" if self.is_novelty else "reward",
            default_value=self.default_value,
            default_potential=unknown,
            memo=values.memo,
        )


def solve(problem: Problem, options: Options, report: Report) -> Solution:
    """Solve for the fixed point, or take the number of explicit steps that was asked for."""
    links = undirected.adjacency(problem) if options.walk == "undirected" else None
    equation = Equation.of(problem, options.signal, links)
    if options.steps is None:
        values = fixed_point(equation.model, problem.gamma, options.tolerance, report, problem.memo)
    else:
        values = _spread(equation.model, options.steps, options.step_size, report)
    return equation.publish(values)


def _spread(model: Model, steps: int, step_size: float, report: Report) -> Values:
    """Repeat `V ← V − α(V − r − γPV)`, from 0 everywhere but at the nodes that are held."""
    values = np.where(model.discounts == 0, model.rewards, 0.0)[:, 0]
    for step in range(steps):
        report(step / steps)
        values += step_size * (model.back_up(values)[:, 0] - values)
    return logarithms(values)

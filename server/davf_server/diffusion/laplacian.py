"""`laplacian`: the paper's eq. 2, the discounted value of a walk over the graph."""

from davf_server.diffusion import novelty, potentials
from davf_server.diffusion.model import Model
from davf_server.diffusion.problem import Problem, Report, Solution
from davf_server.diffusion.rewards import rewarded
from davf_server.diffusion.sweeps import fixed_point
from davf_server.options import Options


def solve(problem: Problem, options: Options, report: Report) -> Solution:
    """Solve `V = r + γPV`."""
    walk = Model.of(problem.graph, problem.gamma)
    if novelty.resolve(problem, options.signal) == "novelty":
        model = novelty.of_states(problem, walk)
        values = fixed_point(model, problem.gamma, options.tolerance, report).plain
        shaping, unknown = potentials.of_novelty(values)
        return Solution(values, shaping, "score", "novelty", 1.0, unknown)
    model, default = rewarded(problem, walk)
    found = fixed_point(model, problem.gamma, options.tolerance, report)
    shaping, unknown = potentials.of_returns(found, default)
    units = "score" if problem.named_sinks else "return"
    return Solution(found.plain, shaping, units, "reward", default, unknown)

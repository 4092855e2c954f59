"""From a window of episodes to a graph, inside a job."""

from davf_server.diffusion.problem import Memo
from davf_server.graph.built import Built
from davf_server.graph.landmarks import build_landmarks
from davf_server.graph.radius import build_radius
from davf_server.graph.steps import Steps
from davf_server.options import Options

__all__ = ["Built", "build"]


def build(episodes: Steps, kind: str, options: Options, memo: Memo) -> Built:
    """Build the `landmarks` or the `radius` graph of at least one step, which `stitch` gave."""
    if kind == "radius":
        return build_radius(episodes, options)
    return build_landmarks(episodes, options, memo)

"""The options of every method, and those of the exact solvers."""

from typing import Literal

from davf_server.option import OptionGroup, option


class SolverOptions(OptionGroup):
    """What to diffuse, and how."""

    method: Literal["auto", "bellman", "laplacian", "pvf", "gcn"] = option(
        "auto", "`auto` is `bellman` on exact nodes with discrete actions, otherwise `laplacian`."
    )
    signal: Literal["reward", "novelty", "auto"] = option(
        "reward", "What is diffused. `auto` is novelty as long as it is needed, then reward."
    )
    seed: int = option(0, "The same seed gives the same table on a CPU.", ge=0, lt=2**32)

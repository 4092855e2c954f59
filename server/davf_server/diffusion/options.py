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
    shaping: bool = option(
        False,
        "Give potentials in the units of the reward, ready to add to it; 0 if rewards are dense.",
    )
    seed: int = option(0, "The same seed gives the same table on a CPU.", ge=0, lt=2**32)
    tolerance: float = option(
        1e-9,
        "The largest error of any value, as a share of the largest value.",
        methods=("bellman", "laplacian"),
        ge=1e-12,
        le=1e-2,
    )
    walk: Literal["observed", "undirected"] = option(
        "observed",
        "Follow edges as often as the agents did, or take the paper's undirected graph.",
        methods=("laplacian",),
    )
    steps: int | None = option(
        None,
        "Take this many explicit steps of the diffusion instead of solving for its fixed point.",
        methods=("laplacian",),
        ge=0,
        le=1_000_000,
    )
    step_size: float = option(
        1.0, "The α of each explicit step.", methods=("laplacian",), gt=0, le=1
    )
    eigenvectors: int = option(
        32, "How many eigenvectors each connected part gets.", methods=("pvf",), ge=1, le=1024
    )

"""The options of a diffusion, each declared once: its default, its bounds and where it applies."""

import difflib
import reprlib
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, Literal, Self, cast

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from davf.errors import InvalidInput

_TRAINING = (
    "preset",
    "inputs",
    "hidden",
    "epochs",
    "learning_rate",
    "smoothness",
    "mixing",
    "warmup",
)


def _option(
    default: Any,
    description: str,
    *,
    methods: tuple[str, ...] = (),
    nodes: tuple[str, ...] = (),
    **bounds: Any,
) -> Any:
    """Declare an option for some `methods` or some kinds of `nodes`; naming none means all."""
    scope: dict[str, Any] = {"methods": list(methods), "nodes": list(nodes)}
    return Field(default, description=description, json_schema_extra=scope, **bounds)


_gcn = partial(_option, methods=("gcn",))
_radius = partial(_option, nodes=("radius",))


class Options(BaseModel):
    """A diffusion's options. After `resolve`, `method` is never `auto`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    method: Literal["auto", "bellman", "laplacian", "pvf", "gcn"] = _option(
        "auto", "`auto` is `bellman` on exact nodes with discrete actions, otherwise `laplacian`."
    )
    signal: Literal["reward", "novelty", "auto"] = _option(
        "reward", "What is diffused. `auto` is novelty as long as it is needed, then reward."
    )
    shaping: bool = _option(
        False,
        "Give potentials in the units of the reward, ready to add to it; 0 if rewards are dense.",
    )
    seed: int = _option(0, "The same seed gives the same table on a CPU.", ge=0, lt=2**32)
    tolerance: float = _option(
        1e-9,
        "The largest error of any value, as a share of the largest value.",
        methods=("bellman", "laplacian"),
        ge=1e-12,
        le=1e-2,
    )
    walk: Literal["observed", "undirected"] = _option(
        "observed",
        "Follow edges as often as the agents did, or take the paper's undirected graph.",
        methods=("laplacian",),
    )
    steps: int | None = _option(
        None,
        "Take this many explicit steps of the diffusion instead of solving for its fixed point.",
        methods=("laplacian",),
        ge=0,
        le=1_000_000,
    )
    step_size: float = _option(
        1.0, "The α of each explicit step.", methods=("laplacian",), gt=0, le=1
    )
    eigenvectors: int = _option(
        32, "How many eigenvectors each connected part gets.", methods=("pvf",), ge=1, le=1024
    )

    preset: Literal["paper", "authors"] | None = _gcn(
        None, "The paper's eq. 3, or the network in its authors' code."
    )
    network: bool = _gcn(True, "`false` returns the distance feature itself, untrained.")
    inputs: Literal["observations"] | None = _gcn(
        None, "Give the network each node's observation. It then travels in the table."
    )
    hidden: tuple[Annotated[int, Field(ge=1, le=1024)], ...] | None = _gcn(
        None, "The widths of the hidden layers, such as `[64, 46]`.", min_length=1, max_length=8
    )
    epochs: int | None = _gcn(None, "How many steps of Adam to take.", ge=1, le=10_000)
    learning_rate: float | None = _gcn(None, "Adam's step size.", gt=0, le=1)
    smoothness: float | None = _gcn(
        None, "The weight λ of the loss on differences between neighbours.", ge=0, le=1e6
    )
    mixing: float | None = _gcn(
        None,
        "On node inputs, the share that each layer takes from a node's successors.",
        ge=0,
        le=0.5,
    )
    warmup: int | None = _gcn(
        None, "In this many first epochs, every node but the sinks is labelled 0.", ge=0, le=10_000
    )
    device: Literal["auto", "cpu", "cuda"] = _gcn(
        "auto", "`auto` takes CUDA if there is one and the work is large enough to gain."
    )

    radius: float | None = _radius(
        None, "States this near are neighbours. By default, a typical state has 16.", ge=0, le=1e100
    )
    metric: Literal["euclidean", "manhattan", "fractional"] = _radius(
        "euclidean", "The distance has p = 2, p = 1 or p = `fraction`."
    )
    fraction: float = _radius(0.5, "The p of the fractional metric.", ge=0.1, lt=1)
    weights: tuple[Annotated[float, Field(ge=0, le=1e12)], ...] | None = _radius(
        None,
        "One for each element of an observation. By default 1 if a radius is given, and "
        "otherwise what makes a typical step equally long in each.",
    )
    max_neighbours: int = _radius(
        32, "A state with more neighbours keeps the nearest.", ge=0, le=10_000
    )
    labelled: int = _radius(
        1,
        "How many of an episode's first states are sources, and of those before a goal, sinks.",
        ge=1,
        le=1_000_000,
    )

    landmarks: int = _option(
        4096, "The most nodes that the graph has.", nodes=("landmarks", "images"), ge=2, le=4096
    )
    history: bool = _option(
        False,
        "Let the graph use each episode's history, if that explains rewards which the "
        "observation alone does not.",
        nodes=("landmarks",),
    )

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        for name in _TRAINING:
            if not self.network and getattr(self, name) is not None:
                raise ValueError(f"option {name} needs a network; leave out network=false")
        if self.warmup is not None and self.preset is None:
            raise ValueError('option warmup applies to the presets; add preset="authors"')
        if self.mixing is not None and self.preset is not None:
            raise ValueError("option mixing does not apply to the presets; leave one of them out")
        if "fraction" in self.model_fields_set and self.metric != "fractional":
            raise ValueError(f'option fraction needs metric="fractional"; got {self.metric!r}')
        return self

    @classmethod
    def resolve(cls, given: Mapping[str, Any], nodes: str | None, action_count: int) -> "Options":
        """Check options against a run's nodes, if known, and choose the method if it is `auto`."""
        for name in given.keys() - cls.model_fields.keys():
            close = difflib.get_close_matches(name[:64], cls.model_fields, n=1)
            hint = f"did you mean {close[0]}?" if close else f"use {', '.join(cls.model_fields)}"
            raise InvalidInput(f"there is no option {reprlib.repr(name)}; {hint}")
        method = given.get("method", "auto")
        if method == "auto":
            method = _choose_method(given, nodes, action_count)
        try:
            options = cls.model_validate({**given, "method": method})
        except ValidationError as error:
            raise InvalidInput(_explain(error)) from None
        for name in given:
            for kind, actual in (("methods", method), ("nodes", nodes)):
                if (allowed := scope(name, kind)) and actual not in (*allowed, None):
                    raise InvalidInput(
                        f"option {name} applies to {' and '.join(allowed)}, not to {actual}"
                    )
        return options

    @property
    def travels(self) -> bool:
        """Whether the table will hold its network."""
        return self.inputs is not None and self.preset is None

    def changed(self) -> dict[str, Any]:
        """Return the options that differ from their defaults."""
        return self.model_dump(exclude_defaults=True)


def scope(name: str, kind: str) -> list[str]:
    """Return the `methods` or the `nodes` that an option is limited to; none means all."""
    return cast(dict[str, list[str]], Options.model_fields[name].json_schema_extra)[kind]


def _choose_method(given: Mapping[str, Any], nodes: str | None, action_count: int) -> str:
    """Take the exact solver that suits the graph, unless an option belongs to another method."""
    method = "bellman" if nodes == "exact" and action_count else "laplacian"
    for name in given:
        if (methods := scope(name, "methods")) and method not in methods:
            return methods[0]
    return method


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    problem = first["msg"].removeprefix("Value error, ")
    if not first["loc"]:
        return problem
    problem = problem[0].lower() + problem[1:]
    return f"option {first['loc'][0]}: {problem}; got {reprlib.repr(first['input'])}"

"""The options that shape a radius graph."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from davf_server.option import OptionGroup, option


def _option(default: Any, description: str, **bounds: Any) -> Any:
    return option(default, description, nodes=("radius",), **bounds)


class RadiusOptions(OptionGroup):
    """Which states are neighbours: those with `(Σ weight · |difference|^p)^(1/p) ≤ radius`."""

    radius: float | None = _option(
        None, "States this near are neighbours. By default, a typical state has 16.", ge=0, le=1e100
    )
    metric: Literal["euclidean", "manhattan", "fractional"] = _option(
        "euclidean", "The distance has p = 2, p = 1 or p = `fraction`."
    )
    fraction: float = _option(0.5, "The p of the fractional metric.", ge=0.1, lt=1)
    weights: tuple[Annotated[float, Field(ge=0, le=1e12)], ...] | None = _option(
        None,
        "One for each element of an observation. By default 1 if a radius is given, and "
        "otherwise what makes a typical step equally long in each.",
    )
    max_neighbours: int = _option(
        32, "A state with more neighbours keeps the nearest.", ge=0, le=10_000
    )
    labelled: int = _option(
        1,
        "How many of an episode's first states are sources, and of those before a goal, sinks.",
        ge=1,
        le=1_000_000,
    )

    @model_validator(mode="after")
    def _check_fraction(self) -> Self:
        if "fraction" in self.model_fields_set and self.metric != "fractional":
            raise ValueError(f'option fraction needs metric="fractional"; got {self.metric!r}')
        return self

    @property
    def power(self) -> float:
        """The p of the distance."""
        return {"euclidean": 2.0, "manhattan": 1.0, "fractional": self.fraction}[self.metric]

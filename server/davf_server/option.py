"""How a diffusion option is declared: once, with its default, its bounds and where it applies."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class OptionGroup(BaseModel):
    """Some of the diffusion options. `davf_server.options.Options` joins the groups."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def option(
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

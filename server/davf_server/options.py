"""All the options of a diffusion, checked together."""

import difflib
import reprlib
from collections.abc import Mapping
from typing import Any, cast

from pydantic import ValidationError

from davf.errors import InvalidInput
from davf_server.diffusion.gcn.options import GcnOptions
from davf_server.diffusion.options import SolverOptions
from davf_server.graph.options import GraphOptions
from davf_server.graph.radius_options import RadiusOptions


class Options(GraphOptions, RadiusOptions, GcnOptions, SolverOptions):
    """A diffusion's options. After `resolve`, `method` is never `auto`."""

    @classmethod
    def resolve(cls, given: Mapping[str, Any], nodes: str, action_count: int) -> "Options":
        """Check a request's options against a run, and choose the method if it is `auto`."""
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
                if (allowed := scope(name, kind)) and actual not in allowed:
                    raise InvalidInput(
                        f"option {name} applies to {' and '.join(allowed)}, not to {actual}"
                    )
        return options

    def changed(self) -> dict[str, Any]:
        """Return the options that differ from their defaults."""
        return self.model_dump(exclude_defaults=True)


def scope(name: str, kind: str) -> list[str]:
    """Return the `methods` or the `nodes` that an option is limited to; none means all."""
    return cast(dict[str, list[str]], Options.model_fields[name].json_schema_extra)[kind]


def _choose_method(given: Mapping[str, Any], nodes: str, action_count: int) -> str:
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

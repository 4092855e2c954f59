"""Checks a request for a diffusion, and names its set of options."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from davf.arrays import AnyArray, unpack
from davf.diffusion import Options
from davf.errors import InvalidInput, LimitExceeded
from davf.options import decode_options
from davf.v1 import service_pb2
from davf_server.objective.named import Names
from davf_server.runs.spec import Spec

MAX_OPTION_CHARACTERS = 64 << 10


@dataclass(frozen=True, eq=False)
class Request:
    """What was asked for. Requests with the same `series` give the same table."""

    options: Options
    names: Names
    series: str

    @classmethod
    def from_proto(cls, message: service_pb2.StartDiffusionRequest, spec: Spec) -> "Request":
        """Check a request against the run that it is for."""
        names = _names(message, spec)
        implied = {"method": "gcn"} if names.features is not None else {}
        options = read_options({**implied, **message.options}, spec)
        if implied and options.method != "gcn":
            raise InvalidInput(f"features apply to gcn, not to {options.method}")
        digest = hashlib.sha256(json.dumps(options.changed(), sort_keys=True).encode())
        for name, rows in vars(names).items():
            if rows is not None:
                digest.update(f"{name}{rows.shape}".encode() + rows.tobytes())
        return cls(options, names, digest.hexdigest()[:16])


def read_options(options: Mapping[str, str], spec: Spec) -> Options:
    """Check the options of a request."""
    size = sum(len(name) + len(value) for name, value in options.items())
    if size > MAX_OPTION_CHARACTERS:
        raise LimitExceeded(
            f"the options take {size} characters; the limit is {MAX_OPTION_CHARACTERS}"
        )
    return Options.resolve(decode_options(options), spec.nodes, spec.actions.action_count)


def _names(message: service_pb2.StartDiffusionRequest, spec: Spec) -> Names:
    named: dict[str, AnyArray] = {}
    for field in ("sources", "sinks", "featured"):
        if message.HasField(field):
            rows = spec.observations.from_wire(getattr(message, field), bounded=False)
            if not len(rows):
                raise InvalidInput(f"{field} is empty; name an observation, or leave it out")
            named[field] = spec.encode(rows)
    if "featured" in named or message.HasField("features"):
        count, numbers = len(named.get("featured", ())), unpack(message.features, "features")
        if not count or not numbers.size or numbers.size % count:
            raise InvalidInput(
                f"features needs a row for each of {count} observations; got {numbers.size} numbers"
            )
        if not np.isfinite(numbers).all():
            raise InvalidInput("features must be finite numbers; got NaN or infinity")
        named["features"] = numbers.reshape(count, -1)
    return Names(**named)

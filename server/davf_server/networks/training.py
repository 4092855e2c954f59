"""What training any of the networks involves: a recipe, a device and a loop."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace

import torch
from torch import Tensor

from davf.arrays import AnyArray
from davf.cpus import granted_cpus
from davf.diffusion import Options
from davf.errors import InvalidInput, LimitExceeded
from davf_server.objective.problem import Report

LARGEST_NETWORK = 1 << 28
"""The most that nodes times the sum of the layers' widths may be."""

_THREAD_WORK = 1 << 18  # Activations per thread; with fewer, waking it costs more than it saves.
_CUDA_WORK = 1 << 20  # With fewer activations than this, an epoch is mostly kernel launches.
_THREADS = min(torch.get_num_threads(), granted_cpus())


@dataclass(frozen=True)
class Recipe:
    """A network's defaults. Each field is also an option."""

    hidden: tuple[int, ...]
    epochs: int
    learning_rate: float
    smoothness: float = 0.0
    mixing: float = 0.1
    warmup: int = 0

    def adjust(self, options: Options, nodes: int, features: AnyArray | None = None) -> "Recipe":
        """Return the recipe as the options change it, if a graph of that size can afford it."""
        given = {field.name: getattr(options, field.name) for field in fields(self)}
        recipe = replace(self, **{name: v for name, v in given.items() if v is not None})
        width = 0 if features is None else features.shape[1]
        size = nodes * (width + sum(recipe.hidden)) + width * recipe.hidden[0]
        if size > LARGEST_NETWORK:
            raise LimitExceeded(
                f"hidden layers {list(recipe.hidden)} on {nodes:,} nodes hold {size:,} numbers; "
                f"the limit is {LARGEST_NETWORK:,}. Use narrower layers or an exact method"
            )
        return recipe


def claim_device(options: Options, activations: int) -> torch.device:
    """Return where to do work of this size, and give torch as many threads as gain from it."""
    torch.set_num_threads(max(1, min(_THREADS, activations // _THREAD_WORK)))
    if options.device == "cuda" and not torch.cuda.is_available():
        raise InvalidInput('device is "cuda", but the server has no CUDA device; use "auto"')
    gains = options.device == "auto" and activations >= _CUDA_WORK and torch.cuda.is_available()
    return torch.device("cuda" if gains or options.device == "cuda" else "cpu")


def train(
    parameters: Iterable[Tensor], loss: Callable[[int], Tensor], recipe: Recipe, report: Report
) -> tuple[float, ...]:
    """Minimise `loss(epoch)` with Adam, and return the loss of each epoch."""
    optimiser = torch.optim.Adam(parameters, lr=recipe.learning_rate, fused=True)
    losses = []
    for epoch in range(recipe.epochs):
        optimiser.zero_grad()
        value = loss(epoch)
        losses.append(value.item())
        if not math.isfinite(losses[-1]):
            raise InvalidInput(
                f"the loss became {losses[-1]} in epoch {epoch + 1}; "
                "use a smaller learning_rate or fewer hidden layers"
            )
        value.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        report((epoch + 1) / recipe.epochs)
    return tuple(losses)

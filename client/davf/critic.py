"""Algorithm 1's last step: regress a torch critic on a table. This module imports torch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from davf.arrays import AnyArray
from davf.errors import InvalidInput
from davf.table import Table

_BATCH_NODES = 4096
_BATCH_NUMBERS = 1 << 22


def fit_critic(
    critic: Callable[[Any], torch.Tensor],
    table: Table,
    optimizer: torch.optim.Optimizer | None = None,
    *,
    steps: int = 100,
    stretch: bool = False,
    scale: float = 1.0,
    encode: Callable[[Any], Any] | None = None,
) -> float:
    """Train a critic towards the values of a table's nodes, and return the last squared error.

    The parameters' gradients and the global random generators are left as they were.

    Args:
        critic: Gives one value for each of a batch of observations.
        optimizer: Holds the parameters to change. Default: a new Adam over all the critic's.
        steps: How many to take, each on all the nodes, or on a sample if they are thousands.
        stretch: First make the values span [0, 1], unless they are all equal.
        scale: Multiplies the values. For a `score` table, give the largest return.
        encode: Makes the critic's input from NumPy observations, batched as a vector environment
            does. Default: tensors on the critic's device and of its type, or of `long` for a
            `Discrete` space.
    """
    if not isinstance(steps, int) or steps < 1 or not np.isfinite(scale):
        raise InvalidInput(f"steps must be at least 1 and scale finite; got {steps} and {scale}")
    optimizer = optimizer or _adam(critic)
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    layout, like = table.observations, parameters[0]
    size = min(_BATCH_NODES, max(1, _BATCH_NUMBERS // layout.width))
    values = table.node_values
    if stretch and np.ptp(values):
        values = (values - values.min()) / np.ptp(values)
    random = np.random.default_rng(len(table))

    def examples(nodes: AnyArray) -> tuple[Any, torch.Tensor]:
        rows = table.nodes[nodes]
        batch = layout.members(rows if table.thumbnails is None else table.thumbnails.enlarge(rows))
        inputs = encode(batch) if encode else _tensors(layout.space, batch, like)
        return inputs, torch.as_tensor(scale * values[nodes]).to(like)

    whole = examples(np.arange(len(table))) if len(table) <= size else None
    gradients = [parameter.grad for parameter in parameters]
    try:
        for _ in range(steps):
            optimizer.zero_grad()
            inputs, targets = whole or examples(random.integers(len(table), size=size))
            with torch.enable_grad():
                loss = _squared_error(critic(inputs), targets)
                torch.autograd.backward(loss, inputs=[p for p in parameters if p.requires_grad])
            optimizer.step()
    finally:
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient
    return loss.item()


def _adam(critic: object) -> torch.optim.Optimizer:
    if not isinstance(critic, torch.nn.Module) or not list(critic.parameters()):
        raise InvalidInput(
            f"the critic is a {type(critic).__name__} with no parameters of its own; "
            "pass an optimizer that holds them"
        )
    return torch.optim.Adam(critic.parameters())


def _squared_error(values: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    if not isinstance(values, torch.Tensor) or values.numel() != len(targets):
        got = f"shape {tuple(values.shape)}" if hasattr(values, "shape") else type(values).__name__
        raise InvalidInput(
            f"the critic must give a tensor of one value for each of {len(targets)} observations; "
            f"got {got}. Pass a function that picks out the value, and an optimizer"
        )
    return torch.nn.functional.mse_loss(values.flatten(), targets)


def _tensors(space: spaces.Space[Any], batch: Any, like: torch.Tensor) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _tensors(part, batch[key], like) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_tensors(*pair, like) for pair in zip(space, batch, strict=True))
    dtype = torch.long if isinstance(space, spaces.Discrete) else like.dtype
    return torch.as_tensor(batch, dtype=dtype, device=like.device)

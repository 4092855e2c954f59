"""A network with one hidden layer that learns from one example at a time, by RMSProp.

It is compiled because torch spends a hundred times as long on so small a step.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from davf.stamp import cached

Singles = NDArray[np.float32]

_DECAY, _FRESH, _EPSILON = np.float32(0.9), np.float32(0.1), np.float32(1e-10)
_SETTLED = 512  # An idle unit's squares have reached their floor by then, and nothing changes.


class Network(NamedTuple):
    """`outer @ [relu(inner @ features), 1]`. The features end with a 1 too, for the biases."""

    inner: Singles
    outer: Singles
    inner_squares: Singles
    outer_squares: Singles
    idle: NDArray[np.int64]
    """For how many steps each hidden unit has been off."""


def new_network(inputs: int, hidden: int, outputs: int, random: np.random.Generator) -> Network:
    """Start as TensorFlow does: Glorot weights, zero biases and mean squares of 1."""

    def layer(rows: int, columns: int) -> Singles:
        bound = np.sqrt(6 / (rows + columns))
        weights = random.uniform(-bound, bound, (rows, columns))
        return np.pad(weights, ((0, 0), (0, 1))).astype(np.float32)

    inner, outer = layer(hidden, inputs), layer(outputs, hidden)
    return Network(inner, outer, np.ones_like(inner), np.ones_like(outer), np.zeros(hidden, int))


@cached(njit(fastmath=True))
def forward(network: Network, features: Singles) -> tuple[Singles, Singles]:
    """Return the hidden layer and the outputs."""
    inner, outer = network.inner, network.outer
    hidden, outputs = np.ones(len(inner) + 1, np.float32), np.empty(len(outer), np.float32)
    for unit in range(len(inner)):  # By index: Numba vectorises no row that it iterates over.
        hidden[unit] = max(_dot(inner[unit], features), 0.0)
    for unit in range(len(outer)):
        outputs[unit] = _dot(outer[unit], hidden)
    return hidden, outputs


@cached(njit(fastmath=True))
def ascend(
    network: Network, features: Singles, hidden: Singles, gradient: Singles, step_size: float
) -> None:
    """Take one step up a function whose `gradient` with respect to the outputs is given."""
    inner, outer, inner_squares, outer_squares, idle = network
    for unit in range(len(inner)):
        idle[unit] = 0 if hidden[unit] > 0 else idle[unit] + 1
        if idle[unit] < _SETTLED:
            slope = 0.0 if idle[unit] else _dot(outer[:, unit], gradient)
            _rmsprop(inner[unit], inner_squares[unit], features, slope, step_size)
    for unit in range(len(outer)):
        _rmsprop(outer[unit], outer_squares[unit], hidden, gradient[unit], step_size)


@cached(njit(fastmath=True))
def _dot(left: Singles, right: Singles) -> float:
    total = np.float32(0)
    for i in range(len(left)):
        total += left[i] * right[i]
    return float(total)


@cached(njit(fastmath=True, error_model="numpy"))
def _rmsprop(
    weights: Singles, squares: Singles, inputs: Singles, slope: float, step_size: float
) -> None:
    # The floor under the squares keeps an idle unit's from decaying into slow subnormal numbers.
    for i in range(len(weights)):
        gradient = np.float32(slope) * inputs[i]
        squares[i] = _DECAY * squares[i] + _FRESH * (gradient * gradient + _EPSILON)
        weights[i] += np.float32(step_size) * gradient / np.sqrt(squares[i])

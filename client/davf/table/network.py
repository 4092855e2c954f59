"""The network that travels in a table, evaluated with NumPy alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from davf.arrays import AnyArray, Floats, Ints
from davf.errors import DamagedData
from davf.layout import Layout
from davf.v1 import table_pb2

_BLOCK = 1 << 20  # The most numbers in a temporary array.


@dataclass(frozen=True, eq=False)
class Inputs:
    """Turns rows into a network's inputs: each element scaled, then whether it has each mark."""

    centres: Floats
    scales: Floats
    marked: Ints
    """For each mark, the element that it is compared with."""
    marks: Floats

    def __len__(self) -> int:
        return len(self.centres) + len(self.marks)

    def __call__(self, rows: AnyArray) -> AnyArray:
        """Return [n, inputs]."""
        scaled = np.clip((rows - self.centres) * self.scales, -1e6, 1e6)
        return np.concatenate([scaled, rows[:, self.marked] == self.marks], axis=1, dtype="f")


@dataclass(frozen=True, eq=False)
class Network:
    """A graph network as it acts on a node with no neighbours. The contract has the formula."""

    inputs: Inputs
    widths: Sequence[int]
    parameters: AnyArray
    listed: bool
    """Whether the actions can be listed, so that the outputs are their logits."""

    @cached_property
    def layers(self) -> list[AnyArray]:
        """For each layer, a row of weights for each input and then a row of biases."""
        shapes = [(rows + 1, width) for rows, width in pairwise([len(self.inputs), *self.widths])]
        blocks = np.split(self.parameters, np.cumsum(np.prod(shapes, axis=1))[:-1])
        return list(map(np.reshape, blocks, shapes))

    def evaluate(self, rows: AnyArray) -> tuple[Floats, Floats]:
        """Return each row's value, and the chances of its actions or else its action."""
        outputs = np.empty((len(rows), self.widths[-1]))
        step = max(1, _BLOCK // max(len(self.inputs), *self.widths))
        for start in range(0, len(rows), step):
            h = self.inputs(rows[start : start + step])
            for depth, layer in enumerate(self.layers):
                h = (h * _sigmoid(h) if depth else h) @ layer[:-1] + layer[-1]
            outputs[start : start + step] = h
        policy = outputs[:, 1:]
        if self.listed:
            policy = np.exp(policy - policy.max(axis=1, keepdims=True))
            policy /= policy.sum(axis=1, keepdims=True)
        return _sigmoid(outputs[:, 0]), policy

    def header(self) -> table_pb2.Network:
        """Return all but the parameters."""
        inputs = {name: column.tolist() for name, column in vars(self.inputs).items()}
        return table_pb2.Network(widths=self.widths, **inputs)

    def slices(self, size: int) -> Iterator[AnyArray]:
        """Yield the parameters, so many bytes at a time."""
        step = size // self.parameters.itemsize
        return (self.parameters[at : at + step] for at in range(0, len(self.parameters), step))

    @classmethod
    def from_proto(
        cls, header: table_pb2.Network, slices: list[AnyArray], actions: Layout
    ) -> "Network":
        """Undo `header` and `slices`."""
        columns = header.centres, header.scales, np.array(header.marked, int), header.marks
        inputs, widths = Inputs(*map(np.array, columns)), list(header.widths)
        if sum(map(len, slices)) != sum((n + 1) * m for n, m in pairwise([len(inputs), *widths])):
            raise DamagedData("the table's network does not have all its parameters")
        return cls(inputs, widths, np.concatenate(slices, dtype="f"), bool(actions.action_count))

    def arrays(self) -> dict[str, AnyArray]:
        """Return the network as named arrays."""
        return vars(self.inputs) | {"widths": np.array(self.widths), "parameters": self.parameters}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, AnyArray], listed: bool) -> "Network":
        """Undo `arrays`."""
        inputs = Inputs(**{name: arrays[name] for name in Inputs.__annotations__})
        return cls(inputs, arrays["widths"].tolist(), arrays["parameters"], listed)


def _sigmoid(h: AnyArray) -> AnyArray:
    result: AnyArray = (1 + np.tanh(h / 2)) / 2  # This form cannot overflow.
    return result

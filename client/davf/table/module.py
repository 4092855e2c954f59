"""A table's network as a torch module. This module imports torch."""

from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from davf.layout import Layout
from davf.table.network import Network
from davf.thumbnails import Thumbnails


class NetworkModule(nn.Module):
    """From a batch of observations to their values, and the actions' logits or else the actions.

    It takes tensors or arrays, batched as a vector environment would. Gradients reach the weights,
    and observations that are not images.
    """

    centres: Tensor
    scales: Tensor
    marked: Tensor
    marks: Tensor

    def __init__(self, network: Network, layout: Layout, thumbnails: Thumbnails | None) -> None:
        super().__init__()
        self._layout, self._thumbnails = layout, thumbnails
        for name, column in vars(network.inputs).items():
            self.register_buffer(name, torch.tensor(column))
        self.layers = nn.Sequential()
        for layer in network.layers:
            linear = nn.Linear(len(layer) - 1, layer.shape[1], device="meta")
            linear.weight = nn.Parameter(torch.tensor(np.ascontiguousarray(layer[:-1].T)))
            linear.bias = nn.Parameter(torch.tensor(layer[-1]))
            self.layers.extend([nn.SiLU(), linear] if self.layers else [linear])

    def forward(self, observations: Any) -> tuple[Tensor, Tensor]:
        """Return [n] values and [n, actions] outputs."""
        leaves = []
        for leaf in self._layout.leaves:
            column = torch.as_tensor(reduce(getitem, leaf.path, observations))
            leaves.append(column.reshape(-1, len(leaf.low)).to(self.centres))
        rows = torch.cat(leaves, dim=1)
        if self._thumbnails:
            rows = torch.tensor(self._thumbnails.shrink(rows.numpy(force=True))).to(rows)
        scaled = ((rows - self.centres) * self.scales).clamp(-1e6, 1e6)
        inputs = torch.cat([scaled, rows[:, self.marked] == self.marks], dim=1)
        outputs = self.layers(inputs.to(next(self.parameters())))
        return outputs[:, 0].sigmoid(), outputs[:, 1:]

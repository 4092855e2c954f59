"""Graph convolutions over CSR matrices. Nothing here is ever nodes by nodes."""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch_geometric.nn import GCNConv

from davf.arrays import AnyArray, Ints


class Operator:
    """A fixed sparse matrix, whose rows receive, for products that gradients pass through."""

    def __init__(self, matrix: csr_array, like: Tensor) -> None:
        self._matrix, self._dtype, self._device = matrix, like.dtype, like.device
        self.csr = self._tensor(matrix)

    @cached_property
    def transposed(self) -> Tensor:
        """Kept, since torch would otherwise sort the entries again in every backward pass."""
        return self._tensor(self._matrix.T.tocsr())

    def __matmul__(self, x: Tensor) -> Tensor:
        product: Tensor = _Product.apply(self, x)  # type: ignore[no-untyped-call]
        return product

    def _tensor(self, matrix: csr_array) -> Tensor:
        with warnings.catch_warnings(action="ignore"):  # torch calls CSR support a beta.
            return torch.sparse_csr_tensor(
                matrix.indptr.astype(np.int32, copy=False),
                matrix.indices.astype(np.int32, copy=False),
                torch.from_numpy(matrix.data).to(self._dtype),
                size=matrix.shape,
                device=self._device,
                check_invariants=False,
            )


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, operator: Operator, x: Tensor) -> Tensor:
        ctx.operator = operator
        return operator.csr @ x

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, ctx.operator.transposed @ gradient


class _CsrConv(GCNConv):  # type: ignore[misc]
    """PyG's layer, `Â X W + b`, with its messages passed by one CSR product."""

    def propagate(self, operator: Operator, x: Tensor, edge_weight: None) -> Tensor:
        return operator @ x


class Network(nn.Module):
    """A stack of graph convolutions, from [N, widths[0]] inputs to [N, widths[-1]] logits."""

    def __init__(
        self, widths: Sequence[int], activation: Callable[[Tensor], Tensor], *, bias: bool
    ) -> None:
        super().__init__()
        self.activation = activation
        self.layers: Any = nn.ModuleList(
            _CsrConv(inputs, outputs, normalize=False, bias=bias)
            for inputs, outputs in pairwise(widths)
        )

    def forward(self, x: Tensor, operator: Operator) -> Tensor:
        for depth, layer in enumerate(self.layers):
            x = layer(self.activation(x) if depth else x, operator)
        return x

    def take_embedding(self) -> Tensor:
        """Remove and return the first weights, which are `X W` already when X is one-hot."""
        first = self.layers[0]
        embedding: Tensor = first.lin.weight.detach().T.contiguous()
        first.lin = nn.Identity()
        return embedding


def receptive_field(matrix: csr_array, nodes: Ints, depth: int) -> Ints:
    """Return, in order, the nodes that `depth` layers read to give the outputs of `nodes`.

    A loss on those outputs has the same value and gradient on this part as on the whole graph.
    """
    inside = np.zeros(matrix.shape[0], bool)
    inside[nodes] = True
    for _ in range(depth):
        inside[matrix[np.flatnonzero(inside)].indices] = True
    return np.flatnonzero(inside)


def standardised(features: AnyArray) -> Tensor:
    """Return node inputs whose columns have mean 0 and, unless constant, standard deviation 1."""
    columns = features.astype(np.float64)
    columns /= np.maximum(np.abs(columns).max(axis=0), 1e-300)  # So that squares cannot overflow.
    columns -= columns.mean(axis=0)
    spread = columns.std(axis=0)
    return torch.from_numpy(columns / np.where(spread > 1e-12, spread, 1)).float()

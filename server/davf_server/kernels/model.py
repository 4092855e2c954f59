"""The equation that every exact method solves, and how a graph becomes one."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from davf.arrays import Bools, Floats, Ints
from davf.errors import LimitExceeded
from davf.graph import Graph
from davf_server.kernels.compiled import AHEAD, Indices, kernel, prefetch, uniform

MAX_ACTION_VALUES = 1 << 27
"""The most nodes × actions that `bellman` takes: a gibibyte of action values."""


@dataclass(frozen=True, eq=False)
class Model:
    """`V(s) = max over c of rewards[s, c] + discounts[s, c] · Σ chance · V(head)`.

    Each of N nodes has C choices: its actions, or the one choice of following a walk. The heads
    and chances of choice c at node s lie between `offsets[s·C + c]` and the next offset. Chances
    sum to less than 1 where the task may end.
    """

    rewards: Floats
    """[N, C] Minus infinity rules a choice out."""
    discounts: Floats
    """[N, C]"""
    counts: Floats
    """[N, C] How often each choice was taken."""
    endings: Floats
    """[N, C] The chance that each choice ends the task."""
    offsets: Indices
    heads: Indices
    chances: Floats

    @classmethod
    def of(cls, graph: Graph, gamma: float, action_count: int = 0) -> "Model":
        """Return the model of a graph's actions, or with no actions that of its observed walk."""
        shape = (len(graph.nodes), max(1, action_count))
        if shape[0] * shape[1] > MAX_ACTION_VALUES:
            raise LimitExceeded(
                f"{shape[0]:,} nodes × {shape[1]:,} actions is past the limit of "
                f'{MAX_ACTION_VALUES:,} action values; use method="laplacian"'
            )
        counts, rewards, endings = (np.zeros(shape) for _ in range(3))
        offsets = np.zeros(counts.size + 2, np.uint32)
        entries = len(graph.terminated) - np.count_nonzero(graph.terminated)
        heads, chances = np.empty(entries, np.uint32), np.empty(entries)
        _group(
            uniform(graph.tails, np.int32),
            uniform(graph.actions, np.int32),
            uniform(graph.heads, np.int32),
            uniform(graph.terminated, bool),
            uniform(graph.counts, np.float64),
            uniform(graph.reward_sums, np.float64),
            (shape[1], counts.ravel(), rewards.ravel(), endings.ravel(), offsets, heads, chances),
        )
        return cls(rewards, np.full(shape, gamma), counts, endings, offsets[:-1], heads, chances)

    def hold(self, nodes: Bools, values: float | Floats) -> "Model":
        """Return the model with some nodes fixed at `values`: one number, or one for each node."""
        if not nodes.any():
            return self
        rewards, discounts = self.rewards.copy(), self.discounts.copy()
        rewards[nodes] = np.broadcast_to(values, nodes.shape)[nodes, None]
        discounts[nodes] = 0.0
        return replace(self, rewards=rewards, discounts=discounts)

    def back_up(self, values: Floats) -> Floats:
        """Return [N, C], what each choice is worth if the nodes are worth `values`."""
        entries = self.chances, self.heads.view(np.int32), self.offsets.view(np.int32)
        onward = sparse.csr_array(entries, (self.rewards.size, len(values))) @ values
        worth: Floats = self.rewards + self.discounts * onward.reshape(self.rewards.shape)
        return worth


def best(table: Floats) -> Floats:
    """Return each row's largest entry, ten times faster than NumPy does for short rows."""
    largest = np.empty(len(table))
    _row_maxima(table, largest)
    return largest


@kernel
def _row_maxima(table: Floats, largest: Floats) -> None:
    for row in range(table.shape[0]):
        top = table[row, 0]
        for column in range(1, table.shape[1]):
            top = max(top, table[row, column])
        largest[row] = top


@kernel
def _group(
    tails: Ints,
    actions: Ints,
    edge_heads: Ints,
    terminated: Bools,
    edge_counts: Floats,
    reward_sums: Floats,
    model: tuple[int, Floats, Floats, Floats, Indices, Indices, Floats],
) -> None:
    """Fill a model's arrays by a counting sort of the edges."""
    choices, counts, rewards, endings, offsets, heads, chances = model
    edges, rows = len(tails), np.zeros(len(tails) + 2 * AHEAD, np.uint32)
    for edge in range(edges):
        rows[edge] = tails[edge] * choices + (actions[edge] if choices > 1 else 0)
    for edge in range(edges):
        prefetch(counts, rows[edge + 2 * AHEAD])
        prefetch(offsets, rows[edge + 2 * AHEAD])
        row = rows[edge]
        counts[row] += edge_counts[edge]
        if reward_sums[edge] != 0.0:
            rewards[row] += reward_sums[edge]
        if terminated[edge]:
            endings[row] += edge_counts[edge]
        else:
            offsets[row + 2] += 1
    for index in range(len(counts)):
        offsets[index + 2] += offsets[index + 1]
        if counts[index] == 0.0:
            rewards[index] = -np.inf
        elif rewards[index] != 0.0 or endings[index] != 0.0:
            rewards[index] /= counts[index]
            endings[index] /= counts[index]
    for edge in range(edges):
        prefetch(counts, rows[edge + 2 * AHEAD])
        prefetch(offsets, rows[edge + 2 * AHEAD])
        prefetch(heads, offsets[rows[edge + AHEAD] + 1])
        prefetch(chances, offsets[rows[edge + AHEAD] + 1])
        if not terminated[edge]:
            row = rows[edge]
            entry = offsets[row + 1]
            offsets[row + 1] += 1
            heads[entry] = edge_heads[edge]
            chances[entry] = edge_counts[edge] / counts[row] if edge_counts[edge] else 0.0

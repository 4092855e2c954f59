"""The graph of one episode: which of its visits are to the same state, and the ways between."""

import numpy as np

from davf.arrays import Floats, Ints
from davf_server.kernels.compiled import inlined, kernel

_PARENT, _SIZE, _FIRST, _NEXT = range(4)


@kernel
def group(points: Floats, tolerance: float) -> Ints:
    """Label each point with the nearest earlier leader within `tolerance`, or make it one."""
    labels, leaders, count = np.arange(len(points)), np.empty(len(points), np.int64), 0
    for visit in range(len(points)):
        nearest = tolerance
        for leader in leaders[:count]:
            gap, column = 0.0, 0
            while gap <= nearest and column < points.shape[1]:
                gap = max(gap, abs(points[visit, column] - points[leader, column]))
                column += 1
            if gap <= nearest:
                nearest, labels[visit] = gap, leader
        if labels[visit] == visit:
            leaders[count], count = visit, count + 1
    return labels


@kernel
def fold(labels: Ints, actions: Ints, earlier: Ints, later: Ints, trusted: int) -> Ints:
    """Return each visit's state, having tried to merge each pair of visits in turn.

    If two visits are to one state, the same action leads from both to one state, and so on. A
    merge is undone if that would join different labels or, for visits more than `trusted` steps
    apart, if no move bears it out. An action below 0 is like no other.
    """
    count = len(labels)
    # A union-find forest, and for each root a linked list of one step for each action.
    cells = np.full((4, count), -1)
    cells[_PARENT], cells[_SIZE] = np.arange(count), 1
    for step in range(count - 1):
        if actions[step] >= 0:
            cells[_FIRST, step] = step
    for pair in range(len(earlier)):
        pending, changes = [(earlier[pair], later[pair])], [(_SIZE, 0, cells[_SIZE, 0])]
        holds = later[pair] - earlier[pair] <= trusted
        while pending:
            one, other = pending.pop()
            kept, lost = _root(cells, one), _root(cells, other)
            if labels[kept] != labels[lost]:
                holds = False
                break
            if kept == lost:
                continue
            holds |= labels[kept] != labels[earlier[pair]]
            if cells[_SIZE, kept] < cells[_SIZE, lost]:
                kept, lost = lost, kept
            _set(cells, changes, _PARENT, lost, kept)
            _set(cells, changes, _SIZE, kept, cells[_SIZE, kept] + cells[_SIZE, lost])
            step = cells[_FIRST, lost]
            while step >= 0:
                following, twin = cells[_NEXT, step], cells[_FIRST, kept]
                while twin >= 0 and actions[twin] != actions[step]:
                    twin = cells[_NEXT, twin]
                if twin >= 0:
                    pending.append((twin + 1, step + 1))
                else:
                    _set(cells, changes, _NEXT, step, cells[_FIRST, kept])
                    _set(cells, changes, _FIRST, kept, step)
                step = following
        while changes and not holds:
            row, visit, before = changes.pop()
            cells[row, visit] = before
    return np.array([_root(cells, visit) for visit in range(count)])


@inlined
def _root(cells: Ints, visit: int) -> int:
    while cells[_PARENT, visit] != visit:
        visit = cells[_PARENT, visit]
    return visit


@inlined
def _set(cells: Ints, changes: list[tuple[int, int, int]], row: int, visit: int, to: int) -> None:
    changes.append((row, visit, cells[row, visit]))
    cells[row, visit] = to


@kernel
def shortest_ways(states: Ints, prizes: Floats) -> tuple[Ints, Floats]:
    """Return the steps of a tree of shortest ways from the first state, nearest first.

    With each comes the sum of the `prizes`, one for each visit, that lie beyond it.
    """
    count = len(states)
    first, following = np.full(count, -1), np.full(count, -1)
    for step in range(count - 2, -1, -1):
        following[step], first[states[step]] = first[states[step]], step
    beyond, seen = np.zeros(count), np.zeros(count, np.bool_)
    for visit in range(count):
        beyond[states[visit]] += prizes[visit]
    seen[states[0]], tree = True, [-1]
    for arrival in tree:
        step = first[states[arrival + 1]]
        while step >= 0:
            if not seen[states[step + 1]]:
                seen[states[step + 1]] = True
                tree.append(step)
            step = following[step]
    steps = np.array(tree)[1:]
    for step in steps[::-1]:
        beyond[states[step]] += beyond[states[step + 1]]
    return steps, beyond[states[steps + 1]]

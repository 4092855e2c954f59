"""Turns chunks of cells into checked rows, or names the first bad cell."""

import reprlib
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import closing
from functools import partial

import numpy as np
import pyarrow as pa

from davf.arrays import AnyArray, Bools, Ints, narrowed
from davf.data.cells import NumberReader, episode_keys
from davf.data.columns import FLAGS, VECTORS
from davf.data.endings import TimeLimitWatch, endings
from davf.data.infer import Kind, declared_space, describe_space
from davf.data.rows import Rows
from davf.data.source import Chunk, Source
from davf.errors import InvalidInput
from davf.layout import Layout
from davf.limits import LARGEST_REWARD


class Checker:
    """Checks one log's chunks in turn, against the spaces that are known."""

    def __init__(
        self,
        source: Source,
        observations: Layout | Kind,
        actions: Layout | Kind,
        decimal: str | None,
    ) -> None:
        self.shapes: dict[str, tuple[int, ...]] = {}
        """The shape of one row's member, for each role."""
        self.numbers = NumberReader(decimal, source.delimiter)
        self.rows = 0
        self._columns, self._chunks = source.columns, source.chunks
        self._time_limits = TimeLimitWatch(source.columns)
        self.layouts: dict[str, Layout] = {}
        """For the roles whose space is not to be inferred."""
        self._wanted = {"obs": observations, "next_obs": observations, "action": actions}

    def checked(self) -> Iterator[tuple[Chunk, Rows]]:
        """Yield each chunk with its rows, then raise for any doubt about the log as a whole.

        In a log with no next observations, a row's own observation stands in for the next.
        """
        with closing(self._chunks) as chunks:
            for chunk in chunks:
                yield chunk, self._check(chunk)
        if not self.rows:
            raise InvalidInput("it has no rows")
        self.numbers.check_marks()
        self._time_limits.check()

    def _check(self, chunk: Chunk) -> Rows:
        roles = self._columns.roles
        blocks = {role: self._block(chunk, role) for role in roles if role != "episode"}
        count, entered = len(blocks["obs"]), blocks.get("next_obs", blocks["obs"])
        widths = blocks["obs"].shape[1], entered.shape[1]
        if widths[0] != widths[1]:
            raise InvalidInput(f"obs has {widths[0]} numbers a row, but next_obs has {widths[1]}")
        faults = [fault for role in blocks for fault in self._faults(role, blocks[role])]
        keys: Ints = np.zeros(count, np.int64)
        if "episode" in roles:
            keys, missing = episode_keys(chunk.cells[roles["episode"][0]])
            advice = "give each row its episode's id, and remove any row of totals or units"
            faults += self._first("episode", missing[:, None], advice)
        if faults:
            row, position, advice = min(faults, key=lambda fault: fault[:2])
            raise InvalidInput(f"{self._describe(chunk, position, row)}; {advice}")
        if chunk.environments > 1:
            keys = keys * chunk.environments + np.arange(count) % chunk.environments
        ends = endings({role: blocks[role][:, 0] == 1 for role in FLAGS if role in roles}, count)
        self._time_limits.add(keys, ends)
        self.rows += count
        rewards = blocks.get("reward", np.zeros((count, 1)))[:, 0]
        return Rows(narrowed(keys), blocks["obs"], blocks["action"], rewards, entered, *ends)

    def _block(self, chunk: Chunk, role: str) -> AnyArray:
        """Return a role's numbers, a row for each transition."""
        positions = self._columns.roles[role]
        names = [self._columns.names[position] for position in positions]
        arrays = [
            narrowed(self.numbers.read(chunk.cells[n], name, partial(self._describe, chunk, n)))
            for n, name in zip(positions, names, strict=True)
        ]
        flat = [array.reshape(len(array), -1) for array in arrays]
        block = np.hstack(flat) if len(flat) > 1 else flat[0]
        numbered = len(arrays) > 1 or (arrays[0].ndim == 1 and names[0].endswith(("0", "0]")))
        shape = block.shape[1:] if numbered else arrays[0].shape[1:]
        if role not in self.layouts and (wanted := self._wanted.get(role)) is not None:
            if not isinstance(wanted, Layout):
                what = "action" if role == "action" else "observation"
                wanted = Layout.of(declared_space(wanted, shape), what)
            self.layouts[role] = wanted
        layout = self.layouts.get(role)
        width = layout.width if layout else block.shape[1] if role in VECTORS else 1
        if block.shape[1] != width:
            needs = f"the space {describe_space(layout.space)} has" if layout else "it must have"
            remedy = f". If {names[0]} means something else, give --column {role}=" * (
                role in FLAGS
            )
            raise InvalidInput(
                f"{role} has {block.shape[1]} numbers a row, but {needs} {width}{remedy}"
            )
        if self.shapes.setdefault(role, shape) != shape:
            where = self._describe(chunk, positions[0], 0)
            raise InvalidInput(f"{where}; the rows above have the shape {self.shapes[role]}")
        return block

    def _faults(self, role: str, block: AnyArray) -> Iterator[tuple[int, int, str]]:
        if role in FLAGS:
            yield from self._first(role, (block != 0) & (block != 1), "use true, false, 1 or 0")
            return
        advice = "use a finite number such as -1234.5, or give --decimal if it has thousands marks"
        yield from self._first(role, ~np.isfinite(block), advice)
        if role == "reward":
            huge = np.abs(block, dtype=np.float64) > LARGEST_REWARD
            yield from self._first(role, huge, f"a reward is at most {LARGEST_REWARD:g}")
        elif (layout := self.layouts.get(role)) and not _fits(layout, block):
            option = f"--{layout.what}s"
            advice = (
                f"that is outside the {layout.what} space, {describe_space(layout.space)}. "
                f"A run's spaces are fixed; {option} N or {option} float widens a new run's"
            )
            yield from self._first(role, _first_outsider(layout, block), advice)

    def _first(self, role: str, bad: Bools, advice: str) -> Iterator[tuple[int, int, str]]:
        """Yield the row and the position in the header of the first bad cell, if there is one."""
        if bad.any():
            row, element = divmod(int(bad.argmax()), bad.shape[1])
            positions = self._columns.roles[role]
            yield row, positions[element * len(positions) // bad.shape[1]], advice

    def _describe(self, chunk: Chunk, position: int, row: int) -> str:
        cells = chunk.cells[position][row : row + 1]
        if isinstance(cells, np.ndarray):
            [value] = cells.tolist()
        elif cells.type == pa.string() and not cells.null_count:
            value = cells.cast(pa.binary())[0].as_py().decode(errors="replace").strip()
        else:
            value = cells[0].as_py()
        shown = "is empty" if value in (None, "") else f"has {reprlib.repr(value)}"
        return f"{chunk.locate(row)}, column {self._columns.names[position]} {shown}"


def _fits(layout: Layout, block: AnyArray) -> bool:
    try:
        layout.from_flat(block)
    except InvalidInput:
        return False
    return True


def _first_outsider(layout: Layout, block: AnyArray) -> Bools:
    """Mark the first cell that the layout refuses, found by hiding the cells after a guess."""
    member = np.clip(0, layout.low, layout.high)
    places = np.arange(block.size).reshape(block.shape)

    def refused(guess: int) -> bool:
        return not _fits(layout, np.where(places <= guess, block, member))

    marked: Bools = places == min(bisect_left(range(block.size), True, key=refused), block.size - 1)
    return marked

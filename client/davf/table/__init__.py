"""A table of values, evaluated where it is held."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from google.protobuf.message import DecodeError
from gymnasium import spaces

from davf.arrays import AnyArray, Bools, Floats
from davf.batch import check_rewards
from davf.errors import DamagedData, DavfError, InvalidInput, NotReady
from davf.layout import Layout
from davf.records import TableInfo
from davf.table import wire
from davf.table.exact import ExactLookup, keys_of
from davf.table.follower import ExactFollower, Follower, NearestFollower
from davf.table.history import novelty, positions
from davf.table.nearest import NearestLookup
from davf.table.network import Network
from davf.thumbnails import Thumbnails
from davf.v1 import table_pb2 as pb

if TYPE_CHECKING:
    import torch

SOURCE, SINK, GOAL = 1, 2, 4
"""The bits of `Table.node_labels`."""

_FILE_MAGIC = b"davf table 1\n"
_INTEGERS = (int, np.int64)
_DICT_NODES = 1 << 18  # Above this, a dict of every node costs more than it saves.


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """The values of a run's states. It never changes and needs no server.

    Each method takes a sequence of observations and gives one result for each, or takes one
    observation and gives its result alone. A value is what is still to come from a state, so
    acting greedily means maximising `reward + gamma * value_of_next_state`.

    `episode=True` says that the observations are one episode from its start. That matters only to
    a table with history or episodic novelty, which otherwise takes each as the first of an episode.
    """

    info: TableInfo
    observations: Layout
    actions: Layout
    nodes: AnyArray
    """Each node's observation as a row, after any `thumbnails`."""
    node_values: Floats
    node_potentials: Floats
    node_action_values: Floats | None
    node_labels: AnyArray
    default_value: float
    default_potential: float
    nearest: pb.Nearest | None = None
    trained: Network | None = None
    """If there is one, it values each observation that no node equals."""
    episodic: pb.Episodic | None = None
    """If present, observations that are new to their episode add to the potential."""

    def __post_init__(self) -> None:
        for column in (self.nodes, self.node_values, self.node_potentials, self.node_action_values):
            if column is not None:
                column.setflags(write=False)

    @property
    def version(self) -> int:
        """Counts from 1 within the run."""
        return self.info.version

    @property
    def method(self) -> str:
        """The method that made the table."""
        return self.info.method

    @property
    def units(self) -> str:
        """`return`, or `score` for values in [0, 1]."""
        return self.info.units

    def __len__(self) -> int:
        return len(self.nodes)

    def __repr__(self) -> str:
        info = self.info
        return f"<Table {info.version} of {info.run!r}: {info.method}, {len(self)} nodes>"

    def values(self, observations: Any, *, episode: bool = False) -> Any:
        """Return each observation's value: the network's or the default, where it is not known."""
        return self._read(observations, self._values, episode)

    def potential(self, observations: Any, *, episode: bool = False) -> Any:
        """Return each observation's shaping potential. Use 0 in its place after a termination."""
        return self._read(observations, self._potentials, episode)

    def action_values(self, observations: Any, *, episode: bool = False) -> Any:
        """Return a row for each observation, with a column for each action from the lowest."""
        return self._read(observations, self._action_values, episode)

    def known(self, observations: Any, *, episode: bool = False) -> Any:
        """Return whether each observation was in the graph, or near enough to one that was."""
        return self._read(observations, self._known, episode)

    def policy(self, observations: Any) -> Any:
        """Return the network's chance of each action or, if they cannot be listed, its action."""
        rows, single = self.observations.rows_of(observations, bounded=False)
        policy = self._network.evaluate(self._encode(rows))[1]
        return policy[0] if single else policy

    def network(self) -> "torch.nn.Module":
        """Return a copy of the network, from a batch of observations to its values and policy."""
        from davf.table.module import NetworkModule  # Nothing else here needs torch.

        return NetworkModule(self._network, self.observations, self.thumbnails)

    def shape(
        self, observations: Any, rewards: Any, next_observations: Any, terminated: Any
    ) -> Any:
        """Return `reward + γΦ(next) − Φ(observation)` for one transition or for each of several.

        Φ is 0 after a termination. Nothing is remembered, so the transitions may be in any order.
        """
        before, after = self.potential(observations), self.potential(next_observations)
        if not np.size(before) == np.size(after) == np.size(terminated):
            raise InvalidInput(
                f"got {np.size(before)} observations, {np.size(after)} next observations and "
                f"{np.size(terminated)} terminated flags; give one of each for every transition"
            )
        paid = check_rewards(rewards, np.size(before))
        shaped = paid + self.info.gamma * np.where(np.ravel(terminated), 0.0, after) - before
        return shaped.reshape(np.shape(rewards))[()]

    def follow(self) -> Follower:
        """Return a function from each observation of one episode, in turn, to its potential.

        It is quicker than `potential`, and keeps track of the episode for a table with history.
        """
        if self.trained:
            return Follower(self)
        if self.nearest is None:
            return ExactFollower(self, self._rate_key)
        assert isinstance(self._lookup, NearestLookup)
        return NearestFollower(self, self._lookup)

    def evaluate(
        self, rows: AnyArray, episode: bool = False
    ) -> tuple[Floats, Floats, Bools, Floats | None]:
        """Return the values, potentials, knownness and action values of checked rows."""
        columns = [self._values, self._potentials, self._known]
        if self.node_action_values is not None:
            columns.append(self._action_values)
        values, potentials, known, *action_values = self._gather(rows, columns, episode)
        return values, potentials, known, next(iter(action_values), None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the table to a file that `Table.load` reads."""
        with open(path, "wb") as file:
            file.write(_FILE_MAGIC)
            file.writelines(part.SerializeToString() for part in self.parts())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Table":
        """Read a table that `save` wrote."""
        try:
            data = Path(path).read_bytes()
        except OSError as error:
            raise InvalidInput(f"cannot read {path}: {error.strerror}") from None
        if not data.startswith(_FILE_MAGIC):
            raise DamagedData(f"{path} is not a table that this version of davf can read")
        try:
            return cls.from_proto(pb.Table.FromString(data[len(_FILE_MAGIC) :]))
        except (DecodeError, ValueError, KeyError, MemoryError, DavfError):
            raise DamagedData(f"{path} is damaged or cut short; save the table again") from None

    def parts(self) -> Iterator[pb.Table]:
        """Yield the header, then the rows, in messages small enough to send."""
        return wire.parts_of(self)

    @classmethod
    def from_proto(cls, message: pb.Table) -> "Table":
        """Decode a whole table."""
        return cls.from_parts([message])

    @classmethod
    def from_parts(
        cls, parts: Iterable[pb.Table], layouts: tuple[Layout, Layout] | None = None
    ) -> "Table":
        """Decode parts as they come. A caller that holds the run's `layouts` saves making them."""
        return cls(**wire.fields_of(parts, layouts))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (b"".join(part.SerializeToString() for part in self.parts()),)

    def _read(self, observations: Any, column: AnyArray, episode: bool) -> Any:
        # One discrete state is the hot path of a tabular agent, so it skips NumPy's checks.
        kind = type(observations)
        if kind in _INTEGERS:
            node = self._discrete_nodes.get(observations)
            if node is not None:
                return column[node]
        elif kind is list and len(observations) == 1 and type(observations[0]) in _INTEGERS:
            node = self._discrete_nodes.get(observations[0])
            if node is not None:
                return column[node : node + 1].copy()
        rows, single = self.observations.rows_of(observations, bounded=False)
        [results] = self._gather(rows, [column], episode)
        return results[0] if single else results

    def _gather(self, rows: AnyArray, columns: list[AnyArray], episode: bool) -> list[AnyArray]:
        rows = self._encode(rows)
        if isinstance(self._lookup, ExactLookup):
            nodes = self._lookup.find(rows)
            results, strange = [column.take(nodes, axis=0) for column in columns], nodes < 0
        else:
            results, strange = self._blended(rows, columns, episode), np.ones(len(rows), bool)
        for column, result in zip(columns, results, strict=True):
            if self.trained and (column is self._values or column is self._potentials):
                result[strange] = self.trained.evaluate(rows[strange])[0]
            if self.episodic and column is self._potentials:
                episodic = self.episodic
                result += [*map(novelty(episodic), keys_of(rows))] if episode else episodic.size
        return results

    def _blended(self, rows: AnyArray, columns: list[AnyArray], episode: bool) -> list[AnyArray]:
        assert not isinstance(self._lookup, ExactLookup)
        if self.history:
            rows = positions(self.history, rows, episode)
        shares = self._lookup.share(rows)
        results = []
        for column in columns:
            if column is self._known:
                results.append(shares.known)
                continue
            blend = np.einsum("nk,nk...->n...", shares.weights, column[shares.nodes])
            if not (column is self._potentials and self._lookup.rule.extrapolates):
                blend[~shares.known] = column[-1]
            results.append(blend)
        return results

    def _encode(self, rows: AnyArray) -> AnyArray:
        return self.thumbnails.shrink(rows) if self.thumbnails else rows

    @cached_property
    def thumbnails(self) -> Thumbnails | None:
        """How observations are reduced, if the run's nodes are `images`."""
        return Thumbnails(self.observations) if self.nearest and self.nearest.thumbnails else None

    @property
    def node_layout(self) -> Layout:
        """Of the rows of `nodes`."""
        return self.thumbnails.layout if self.thumbnails else self.observations

    @property
    def _network(self) -> Network:
        if self.trained is None:
            raise NotReady(
                f'this {self.method} table has no network; diffuse with inputs="observations"'
            )
        return self.trained

    @cached_property
    def _lookup(self) -> ExactLookup | NearestLookup:
        if self.nearest is None:
            return ExactLookup(self.observations, self.nodes)
        places = np.array(self.history.positions)[:, None] if self.history else self.nodes
        return NearestLookup(self.nearest, places)

    @cached_property
    def history(self) -> pb.History | None:
        """How an episode so far becomes a position, if the nodes are such positions."""
        return self.nearest.history if self.nearest and self.nearest.HasField("history") else None

    @cached_property
    def _rate_key(self) -> Callable[[bytes], float]:
        """A function from the key of a row to its exact node's potential."""
        dtype, default = self.observations.dtype, self.default_potential
        if len(nodes := np.flatnonzero(self.node_potentials != default)) <= _DICT_NODES:
            keys = keys_of(self.nodes[nodes].astype(dtype))
            known = dict(zip(keys, self.node_potentials[nodes].tolist(), strict=True))
            return lambda key: known.get(key, default)
        lookup, column = self._lookup, self._potentials
        assert isinstance(lookup, ExactLookup)
        return lambda key: column[lookup.find(np.frombuffer(key, dtype)[None])].item()

    @cached_property
    def _discrete_nodes(self) -> dict[int, int]:
        discrete = isinstance(self.observations.space, spaces.Discrete)
        if not discrete or self.nearest is not None or self.episodic or len(self) > _DICT_NODES:
            return {}
        return dict(zip(self.nodes[:, 0].tolist(), range(len(self)), strict=True))

    # Each column ends with its default, which is where node -1 lands.

    @cached_property
    def _values(self) -> Floats:
        return _padded(self.node_values, self.default_value)

    @cached_property
    def _potentials(self) -> Floats:
        return _padded(self.node_potentials, self.default_potential)

    @cached_property
    def _known(self) -> Bools:
        return _padded(np.ones(len(self), bool), False)

    @cached_property
    def _action_values(self) -> Floats:
        if self.node_action_values is None:
            raise NotReady(
                f"this {self.method} table has no action values; "
                'diffuse with method="bellman" on a run with discrete actions'
            )
        return _padded(self.node_action_values, self.default_value)


def _padded(column: AnyArray, default: float) -> AnyArray:
    padded = np.concatenate([column, np.full((1, *column.shape[1:]), default, column.dtype)])
    padded.setflags(write=False)
    return padded


def _restore(data: bytes) -> Table:
    return Table.from_proto(pb.Table.FromString(data))

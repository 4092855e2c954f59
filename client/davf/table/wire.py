"""A table to and from the messages that it travels and is saved in."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from davf.arrays import AnyArray, pack, unpack
from davf.errors import DamagedData
from davf.layout import Layout
from davf.records import TableInfo
from davf.table.network import Network
from davf.v1 import table_pb2 as pb

if TYPE_CHECKING:
    from davf.table import Table

_PART_BYTES = 256 << 10  # Other calls wait while the server sends a part.


def parts_of(table: "Table") -> Iterator[pb.Table]:
    """Yield the header, then any network's parameters, then the rows."""
    yield pb.Table(
        info=table.info.to_proto(),
        observation_space=table.observations.message,
        action_space=table.actions.message,
        nearest=table.nearest,
        default_value=table.default_value,
        default_potential=table.default_potential,
        network=table.trained.header() if table.trained else None,
        episodic=table.episodic,
    )
    for parameters in table.trained.slices(_PART_BYTES) if table.trained else ():
        yield pb.Table(network=pb.Network(parameters=[pack(parameters)]))
    columns = {
        "nodes": table.nodes,
        "values": table.node_values,
        "potentials": table.node_potentials,
        "labels": table.node_labels,
    }
    if table.node_action_values is not None:
        columns["action_values"] = table.node_action_values
    step = max(1, _PART_BYTES // sum(column[:1].nbytes for column in columns.values()))
    for start in range(0, len(table), step):
        part = pb.Table()
        rows = part.rows.add()
        for name, column in columns.items():
            pack(column[start : start + step], getattr(rows, name))
        yield part


def fields_of(parts: Iterable[pb.Table], layouts: tuple[Layout, Layout] | None) -> dict[str, Any]:
    """Undo `parts_of`, as arguments for `Table`."""
    parts = iter(parts)
    message = next(parts)
    observations, actions = layouts or (
        Layout(message.observation_space),
        Layout(message.action_space, "action"),
    )
    parameters: list[AnyArray] = []

    def slices() -> Iterator[pb.TableRows]:
        for part in chain([message], parts):
            parameters.extend(map(unpack, part.network.parameters))
            yield from part.rows

    columns = _join(slices(), message.info.nodes)
    return {
        "info": TableInfo.from_proto(message.info),
        "observations": observations,
        "actions": actions,
        "nodes": columns["nodes"],
        "node_values": columns["values"][:, 0],
        "node_potentials": columns["potentials"][:, 0],
        "node_action_values": columns.get("action_values"),
        "node_labels": columns["labels"][:, 0],
        "default_value": message.default_value,
        "default_potential": message.default_potential,
        "nearest": _copy_of(message, "nearest"),
        "trained": Network.from_proto(message.network, parameters, actions)
        if message.HasField("network")
        else None,
        "episodic": _copy_of(message, "episodic"),
    }


def _join(slices: Iterable[pb.TableRows], nodes: int) -> dict[str, AnyArray]:
    """Return each column with a row for each node."""
    columns: dict[str, AnyArray] = {}
    start = 0
    for rows in slices:
        arrays = {field.name: unpack(array) for field, array in rows.ListFields()}
        count = len(arrays["values"])
        for name, array in arrays.items():
            if not start:
                columns[name] = np.empty((nodes, array.reshape(count, -1).shape[1]), array.dtype)
            columns[name][start : start + count] = array.reshape(count, -1)
        if arrays.keys() != columns.keys():
            break
        start += count
    if start != nodes:
        raise DamagedData(f"the table has {start} whole rows for {nodes} nodes")
    return columns


def _copy_of(message: pb.Table, field: Literal["nearest", "episodic"]) -> Any:
    """The field itself would keep the whole message's memory alive."""
    return deepcopy(getattr(message, field)) if message.HasField(field) else None

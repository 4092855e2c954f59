"""The routes that serve a table: as numbers, as files and as a picture."""

import io
from typing import Annotated, Any
from urllib.parse import quote

import numpy as np
import orjson
from fastapi import APIRouter, Query, Response

from davf import Table
from davf.arrays import AnyArray
from davf.data.export import write_values_csv, write_values_npz
from davf.table import SINK, SOURCE
from davf_server.rest.backend import RunName, Server
from davf_server.rest.bodies import HeatMap, Values, exact_rows, would_round
from davf_server.rest.heatmap import heat_map
from davf_server.rest.queries import HeatMapQuery, ValuesQuery

router = APIRouter(prefix="/v1/runs/{name}", tags=["values"])

_PAGE_NUMBERS = 1_000_000  # Bounds a page's memory however wide the observations are.
_MEDIA_TYPES = {"csv": "text/csv", "npz": "application/octet-stream"}


def _files(*media_types: str) -> dict[int | str, dict[str, Any]]:
    schema = {"schema": {"type": "string", "format": "binary"}}
    return {200: {"content": dict.fromkeys(media_types, schema)}}


@router.get("/values", response_model=Values, responses=_files(*_MEDIA_TYPES.values()))
def get_values(server: Server, name: RunName, query: Annotated[ValuesQuery, Query()]) -> Response:
    """A table's nodes with their values. Later pages come from the same table as the first."""
    version, _, start = query.page_token.partition("-")
    table = server.table(name, int(version) if version else query.version, query.series)
    if query.format == "json":
        page = _page(table, int(start or 0), query.page_size)
        return Response(page, media_type="application/json")
    file = io.BytesIO()
    (write_values_csv if query.format == "csv" else write_values_npz)(table, file)
    filename = quote(f"{name}-{table.version}.{query.format}", safe="")
    # Browsers decode the second name; curl knows only the first.
    disposition = f"attachment; filename=\"{filename}\"; filename*=UTF-8''{filename}"
    headers = {"Content-Disposition": disposition}
    return Response(file.getbuffer(), headers=headers, media_type=_MEDIA_TYPES[query.format])


@router.get("/heatmap")
def get_heat_map(server: Server, name: RunName, query: Annotated[HeatMapQuery, Query()]) -> HeatMap:
    """A table along two dimensions, as cells to draw."""
    return heat_map(server.table(name, query.version, query.series), query)


@router.get("/values.png", response_class=Response, responses=_files("image/png"))
def get_picture(server: Server, name: RunName, query: Annotated[HeatMapQuery, Query()]) -> Response:
    """The heat map as a picture, with starts, goals and unvisited places marked."""
    heat = get_heat_map(server, name, query)
    from davf_server.rest.picture import draw

    return Response(draw(heat), media_type="image/png")


def _page(table: Table, start: int, size: int) -> bytes:
    """Return the JSON of `Values`, straight from arrays: through lists it takes far longer."""
    action_values = table.node_action_values
    width = table.nodes.shape[1] + (0 if action_values is None else action_values.shape[1])
    rows = slice(start, start + min(size, _PAGE_NUMBERS // width + 1))
    nodes, labels = table.nodes[rows], table.node_labels[rows]
    page = {
        "next_page_token": f"{table.version}-{rows.stop}" if rows.stop < len(table) else "",
        "table": table.info,
        "default_value": table.default_value,
        "default_potential": table.default_potential,
        "nodes": exact_rows(nodes) if would_round(nodes) else _plain(nodes),
        "values": _plain(table.node_values[rows]),
        "potentials": _plain(table.node_potentials[rows]),
        "action_values": None if action_values is None else _plain(action_values[rows]),
        "sources": labels & SOURCE > 0,
        "sinks": labels & SINK > 0,
    }
    return orjson.dumps(page, option=orjson.OPT_SERIALIZE_NUMPY)


def _plain(column: AnyArray) -> AnyArray:
    """Floats get all the digits of a double, so that a reader's doubles equal them."""
    return np.ascontiguousarray(column, np.float64 if column.dtype.kind == "f" else None)

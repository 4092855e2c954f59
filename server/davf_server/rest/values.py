"""The routes that serve a table: as numbers, as files and as a picture."""

import io
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Query, Response

from davf import Table
from davf.data.export import write_values_csv, write_values_npz
from davf.table import SINK, SOURCE
from davf_server.rest.backend import RunName, Server
from davf_server.rest.bodies import HeatMap, Values, exact
from davf_server.rest.heatmap import heat_map
from davf_server.rest.queries import LARGEST_NUMBER, HeatMapQuery, ValuesQuery

router = APIRouter(prefix="/v1/runs/{name}", tags=["values"])

_PAGE_NUMBERS = 1_000_000  # Bounds a page's memory however wide the observations are.
_MEDIA_TYPES = {"csv": "text/csv", "npz": "application/octet-stream"}


def _files(*media_types: str) -> dict[int | str, dict[str, Any]]:
    schema = {"schema": {"type": "string", "format": "binary"}}
    return {200: {"content": dict.fromkeys(media_types, schema)}}


@router.get("/values", response_model=Values, responses=_files(*_MEDIA_TYPES.values()))
def get_values(
    server: Server, name: RunName, query: Annotated[ValuesQuery, Query()]
) -> Values | Response:
    """A table's nodes with their values. Later pages come from the same table as the first."""
    version, _, start = query.page_token.partition("-")
    table = server.table(name, int(version) if version else query.version, query.series)
    if query.format == "json":
        return _page(table, int(start or 0), query.page_size)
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


def _page(table: Table, start: int, size: int) -> Values:
    action_values = table.node_action_values
    width = table.nodes.shape[1] + (0 if action_values is None else action_values.shape[1])
    end = start + min(size, _PAGE_NUMBERS // width + 1)
    nodes, labels = table.nodes[start:end], table.node_labels[start:end]
    rows = nodes.tolist()
    if rows and max(-int(nodes.min()), int(nodes.max())) >= LARGEST_NUMBER:
        rows = [[exact(number) for number in row] for row in rows]
    # The columns are right by construction, and checking each number would double the time.
    return Values.model_construct(
        table=table.info,
        default_value=table.default_value,
        default_potential=table.default_potential,
        nodes=rows,
        values=table.node_values[start:end].tolist(),
        potentials=table.node_potentials[start:end].tolist(),
        action_values=None if action_values is None else action_values[start:end].tolist(),
        sources=(labels & SOURCE > 0).tolist(),
        sinks=(labels & SINK > 0).tolist(),
        next_page_token=f"{table.version}-{end}" if end < len(table) else "",
    )

import csv
import io
from pathlib import Path

import networkx
import numpy as np
import pytest

import davf
from davf.cli import export


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_values(command, walks, name):
    assert "no table" in command.fails("export", name, "values", "values.csv")
    table = walks.diffuse()
    walks.diffuse(method="laplacian")
    for file in ("values.csv", "values.NPZ"):
        assert command.json("export", name, "values", file, "--version", 1)["nodes"] == 11
    rows = rows_of(Path("values.csv").read_text())
    cells = [[int(row["obs_0"]), int(row["obs_1"])] for row in rows]
    values = [float(row["value"]) for row in rows]
    assert values[cells.index([0, 0])] == pytest.approx(0.99**4)  # The goal is five steps away.
    assert values == table.values(cells).tolist()
    assert [float(row["action_value_2"]) for row in rows] == table.action_values(cells)[
        :, 2
    ].tolist()
    assert [cell for cell, row in zip(cells, rows, strict=True) if row["source"] == "true"] == [
        [0, 0]
    ]
    arrays = np.load("values.NPZ")
    assert (arrays["observations"].tolist(), arrays["values"].tolist()) == (cells, values)
    assert arrays["action_values"].shape == (11, 4)


def test_a_table_file_needs_no_server(command, walks, name):
    table = walks.diffuse()
    command("export", name, "table", "walks.table")
    loaded = davf.Table.load("walks.table")
    assert loaded.info == table.info
    assert loaded.values([0, 0]) == table.values([0, 0])


def test_episodes_keep_a_writers_name_as_text(command, walks, name):
    with walks.writer(id='=SUM(1,"2")') as writer:
        writer.add_episode([[0, 0], [0, 1]], [1], [-2.5])
    rows = rows_of(command("export", name, "episodes"))
    assert sum(int(row["steps"]) for row in rows) == 221
    assert (rows[-1]["writer"], rows[-1]["total_reward"]) == ('\'=SUM(1,"2")', "-2.5")


def test_graphml_and_edge_lists_agree(command, walks, name):
    command("export", name, "graph", "graph.graphml")
    graph = networkx.read_graphml("graph.graphml", node_type=int)
    assert (len(graph), graph.size(), graph.size("edge_count")) == (11, 39, 220)
    cell = {node: (data["obs_0"], data["obs_1"]) for node, data in graph.nodes(data=True)}
    ends = {
        (cell[v], e["edge_reward"]) for _, v, e in graph.edges(data=True) if e["edge_terminated"]
    }
    assert ends == {((2, 3), 1)}
    edges = rows_of(command("export", name, "edges"))
    assert sorted((int(e["tail"]), int(e["head"])) for e in edges) == sorted(graph.edges())
    nodes = rows_of(command("export", name, "nodes"))
    assert {int(n["node"]): (int(n["obs_0"]), int(n["obs_1"])) for n in nodes} == cell


def test_pytorch_geometric_loads_the_graph(command, walks, name):
    import torch
    from torch_geometric.data import Data
    from torch_geometric.nn import GCNConv

    command("export", name, "graph", "graph.npz")
    data = Data(**{key: torch.from_numpy(array) for key, array in np.load("graph.npz").items()})
    assert data.validate()
    assert (data.num_nodes, data.num_edges) == (11, 39)
    assert GCNConv(2, 3)(data.x, data.edge_index, data.edge_weight).shape == (11, 3)


def test_wrong_requests(command, walks, name):
    walks.diffuse()
    assert "csv or npz, not as xlsx" in command.fails("export", name, "values", "values.xlsx")
    assert "cannot write no/v.csv" in command.fails("export", name, "values", "no/v.csv")
    assert "--seed does not apply" in command.fails("export", name, "values", "--seed", 1)
    assert "--version" in command.fails("export", name, "graph", "--version", 1)
    assert "name one" in command.fails("export", name, "table")
    assert "export values" in command.fails("export", name, "table", "values.csv")
    assert "as npz" in command.fails("export", name, "table", "values.table", "--format", "npz")
    assert list(Path().iterdir()) == []


def test_an_interrupted_export_leaves_the_old_file(command, walks, name, monkeypatch):
    def write_half(episodes, file):
        file.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setitem(export._WRITERS["episodes"], "csv", write_half)
    Path("episodes.csv").write_text("old")
    assert "interrupted" in command.fails("export", name, "episodes", "episodes.csv", status=130)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("episodes.csv", "old")]

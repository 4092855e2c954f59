import numpy as np
import pytest
from scipy.sparse import csgraph, csr_array

from davf.graph import Graph
from davf_server.kernels.keys import KeyIndex
from davf_server.kernels.routes import is_routed


@pytest.mark.parametrize(("dtype", "width"), [("u1", 3), ("i2", 5), ("i8", 1), ("f4", 9)])
def test_keys_are_numbered_as_a_dict_would(dtype, width):
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    index, expected = KeyIndex(width * dtype.itemsize), {}
    for size in (0, 1, 7, 3000, 500):
        rows = rng.integers(0, 200 if width == 1 else 4, (size, width)).astype(dtype)
        assert index.find(rows).tolist() == [expected.get(row.tobytes(), -1) for row in rows]
        ids = [expected.setdefault(row.tobytes(), len(expected)) for row in rows]
        assert index.add(rows).tolist() == ids
    assert [row.tobytes() for row in index.rows(dtype)] == list(expected)


def test_routes_agree_with_shortest_paths():
    rng, verdicts = np.random.default_rng(0), set()
    for _ in range(200):
        tails, heads = rng.integers(0, 20, (2, 25))
        sources, sinks = rng.random((2, 20)) < 0.1
        hops = csgraph.shortest_path(csr_array((np.ones(25), (tails, heads)), shape=(20, 20)))
        graph = Graph(None, None, None, tails, None, heads, None, None, None)
        verdict = is_routed(graph, sources, sinks)
        assert verdict == np.isfinite(hops[sources][:, sinks]).any()
        verdicts.add(verdict)
    assert verdicts == {True, False}

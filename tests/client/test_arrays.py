import numpy as np
import pytest

from davf import limits
from davf.arrays import in_parts, joined, unpack
from davf.v1 import run_pb2


@pytest.mark.parametrize("as_numbers", [False, True])
@pytest.mark.parametrize("count", [0, 1, 1000])
def test_columns_travel_in_small_parts_of_whole_rows(monkeypatch, count, as_numbers):
    monkeypatch.setattr(limits, "PART_BYTES", 500)
    nodes = np.arange(7 * count, dtype=np.int16).reshape(count, 7)
    columns = {"nodes": nodes, "starts": 1.0 * nodes[:, 0], "terminated": nodes[:, 0] % 2 == 0}
    parts = list(in_parts(run_pb2.GraphPart, columns, as_numbers=as_numbers, narrow={"starts"}))
    assert bool(parts) == bool(count)
    for part in parts:
        assert part.ByteSize() < 600
        assert len(unpack(part.nodes)) == 7 * len(unpack(part.starts))
        assert unpack(part.starts).dtype.kind == "i"
    for name, column in joined(parts, {name: c.dtype for name, c in columns.items()}).items():
        np.testing.assert_array_equal(column, columns[name].ravel(), strict=True)

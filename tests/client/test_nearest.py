import numpy as np
import pytest

from davf.table.nearest import NearestLookup
from davf.v1.table_pb2 import Nearest


def by_the_rule(rule, nodes, column, row):
    gaps = np.abs((nodes - row) * rule.scales)
    distances = (gaps**rule.power).sum(axis=1) ** (1 / rule.power)
    order = np.argsort(distances)
    if distances[order[0]] > rule.reach:
        return -7.0
    if len(nodes) == 1:
        return column[0]
    k = min(rule.neighbours, len(nodes) - 1)
    return np.average(column[order[:k]], weights=distances[order[k]] - distances[order[:k]])


@pytest.mark.parametrize("power", [0.3, 1, 2, 3.5])
@pytest.mark.parametrize(("count", "width"), [(1, 2), (2, 1), (4, 3), (300, 2), (300, 20)])
@pytest.mark.parametrize("neighbours", [1, 4])
def test_both_lookups_follow_the_rule_in_the_contract(power, count, width, neighbours):
    random = np.random.default_rng(count + width)
    nodes, column = 1e4 + random.normal(size=(count, width)), random.normal(size=count)
    rows = np.vstack([nodes[:3], 1e4 + random.normal(size=(20, width)), np.full(width, 1e30)])
    rule = Nearest(scales=random.random(width), neighbours=neighbours, power=power, reach=1e6)
    expected = [by_the_rule(rule, nodes, column, row) for row in rows]
    lookup = NearestLookup(rule, nodes)
    shares = lookup.share(rows)
    blends = np.where(shares.known, (shares.weights * column[shares.nodes]).sum(axis=1), -7)
    np.testing.assert_allclose(blends, expected, atol=1e-6)
    singly = map(lookup.share_one, rows)
    blends = [np.average(column[near], weights=w) if known else -7 for near, w, known in singly]
    np.testing.assert_allclose(blends, expected, atol=1e-5)


def test_nodes_at_one_distance_share_equally():
    lookup = NearestLookup(Nearest(scales=[1], neighbours=2, power=2, reach=9), np.ones((5, 1)))
    assert lookup.share(np.zeros((1, 1))).weights.tolist() == [[0.5, 0.5]]
    assert lookup.share_one(np.zeros(1))[1] == [0.5, 0.5]
    assert lookup.share(np.zeros((0, 1))).nodes.shape == (0, 2)

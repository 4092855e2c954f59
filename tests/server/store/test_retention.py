import pytest

from davf_server.store.retention import KeptTable, stride_for, surplus_tables


def survivors(count, series=lambda version: "only", budget=10**9, edges=lambda _: 1, digest=int):
    tables = []
    for version in range(1, count + 1):
        tables.append(
            KeptTable(version, series(version), 100, version, edges(version), digest(version))
        )
        surplus = surplus_tables(tables, budget)
        tables = [table for table in tables if table not in surplus]
    return [table.version for table in tables]


def test_old_tables_thin_out_but_span_the_run():
    kept = survivors(5000)
    assert kept[0] == 1
    assert kept[-16:] == list(range(4985, 5001))
    assert len(kept) < 100
    assert all(any(abs(version - point) < 500 for version in kept) for point in range(0, 5000, 100))


def test_the_tables_of_a_growing_graph_stay_wherever_they_lie():
    kept = survivors(2000, edges=lambda version: min(max(version, 700), 740))
    assert len([version for version in kept if 700 <= version <= 740]) >= 16


def test_repeats_go_first():
    kept = survivors(400, digest=lambda version: min(version, 40))
    assert kept == [*range(1, 41), *range(385, 401)]


def test_each_set_of_options_keeps_its_latest():
    assert 4 in survivors(500, series=lambda version: version == 4)
    assert 4 not in survivors(500)


def test_a_budget_spares_the_latest_and_takes_other_options_last():
    assert survivors(50, budget=0) == [50]
    assert survivors(50, series=lambda version: version == 4, budget=200) == [4, 49, 50]


@pytest.mark.parametrize(
    ("count", "stride"), [(0, 1), (10, 1), (11, 2), (20, 2), (21, 4), (81, 16)]
)
def test_strides_are_the_least_power_of_two(count, stride):
    assert stride_for(count, 10) == stride

"""Small versions of benchmarks/load.py and benchmarks/longrun.py, with nothing timed."""

import davf
from benchmarks import load, longrun


def test_64_writers_over_16_runs_lose_nothing_beside_diffusions(start_server):
    server = start_server("--inline-mb=0")
    with davf.connect(server.address, timeout=120) as client, load.processes() as pool:
        phase = load.Load(client, pool, side=200).phase(seconds=1, pace=0.1, method="bellman")
        assert sum(len(run.writers()) for run in client.list_runs() if run.name != "large") == 64
    assert phase.stored == phase.acknowledged > 0
    assert phase.diffusions > 0


def test_the_store_stops_growing_with_the_run():
    space, settings = (
        longrun.KINDS["exact, 10,000 states"],
        "--kept-episodes=100 --kept-tables-mb=2",
    )
    [long] = longrun.footprints(space, [3_000_000], *settings.split())
    assert long.status.transitions == 3_000_000
    # The steps take 90 MiB. The store rises and falls, up to a checkpoint of 4 MiB, a log of
    # eight times that and SQLite's own 16.
    assert long.disk_bytes < 54 << 20
    assert long.tables <= 4 < long.status.table_version
    assert long.episode_records < long.status.episodes / 2  # Each checkpoint thins them.

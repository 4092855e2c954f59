"""Reads every record of a run, to find damage before anybody needs what it has hit."""

from collections.abc import Callable
from contextlib import suppress
from itertools import count

from davf.errors import DamagedData
from davf_server.store.damage import DIFFUSIONS, EPISODES, GRAPH
from davf_server.store.records import COUNTED, recount, tallies
from davf_server.store.retention import KeptTable
from davf_server.store.store import Store

Pause = Callable[[], None]


def check(store: Store, run: int, pause: Pause = lambda: None) -> None:
    """Note a run's damage in `store.damage`. `pause` is called between records."""
    store.episodes.damaged(run)
    store.diffusions.damaged(run)
    for counted, part in zip(COUNTED, (EPISODES, DIFFUSIONS), strict=True):
        if not tallies(store.db, counted, run):
            store.damage.note(run, part)
    for table in store.diffusions.kept_tables(run):
        with suppress(DamagedData):
            _check_table(store, run, table, pause)
    with suppress(DamagedData):
        _check_graph(store, run, pause)


def delete_damaged_records(store: Store, run: int) -> None:
    """Delete the damaged records of episodes and diffusions, and give up those that are lost."""
    store.episodes.delete_damaged(run)
    store.diffusions.delete_damaged(run)
    recount(store.db, run)


def _check_table(store: Store, run: int, table: KeptTable, pause: Pause) -> None:
    parts, left = count(), table.size
    while left > 0 and (read := store.diffusions.table_parts(run, table.version, next(parts), 1)):
        left -= len(read[0])
        pause()


def _check_graph(store: Store, run: int, pause: Pause) -> None:
    size = entries = 0
    for part in store.checkpoint(run):
        size += len(part)
        pause()
    for *_, data in store.log(run):
        size, entries = size + len(data), entries + 1
        pause()
    if (summary := store.summary(run)) and not summary.describes(size, entries):
        store.damage.note(run, GRAPH)

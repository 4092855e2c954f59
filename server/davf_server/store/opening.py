"""Opens a store for serving, without reading any run's graph or tables."""

import sqlite3
from contextlib import ExitStack
from pathlib import Path

from davf.v1 import run_pb2, space_pb2
from davf_server.store import database
from davf_server.store.damage import Damage
from davf_server.store.rebuild import is_corruption, rebuild
from davf_server.store.store import Store, Summary
from davf_server.store.upgrade import upgrade

Stored = list[tuple[int, run_pb2.Run, Summary | None]]


def open_store(path: Path, damage: Damage) -> tuple[Store, Stored]:
    """Create or upgrade a store. Return it, and each run's key, record and summary."""
    if not path.exists():
        database.create(path)
    database.inspect(path)
    with ExitStack() as failing:
        store = Store(database.open_writer(path), path.parent, damage)
        failing.callback(store.db.close)
        try:
            stored = _read(store)
        except sqlite3.Error as error:
            if not is_corruption(error):
                raise
            store.rollback()
            rebuild(store.db, store.data_dir)
            stored = _read(store)
        failing.pop_all()
    return store, stored


def _read(store: Store) -> Stored:
    store.db.execute("BEGIN")
    upgrade(store.db, store.files)
    runs, stored = store.runs(), Stored()
    keys = {key for key, *_ in runs}
    if len(keys) < len(runs) or not store.summarised() <= keys:
        raise sqlite3.DatabaseError("its list of runs is not whole")
    taken = {name for _, name, message in runs if message}
    for key, name, message in runs:
        if not message:
            usable = name.isprintable() and "/" not in name and name not in taken
            message = _stand_in(key, name if usable else f"damaged-{key}")
            taken.add(message.name)
        stored.append((key, message, store.summary(key)))
    store.commit()
    return stored


def _stand_in(key: int, name: str) -> run_pb2.Run:
    """Return a record by which a run that has lost its own can be listed and deleted."""
    unknown = space_pb2.Space(discrete=space_pb2.Discrete(n=1))
    settings = run_pb2.RunSettings(
        observation_space=unknown, action_space=unknown, nodes=run_pb2.NODE_KIND_EXACT
    )
    return run_pb2.Run(name=name, id=f"damaged-{key}", settings=settings)

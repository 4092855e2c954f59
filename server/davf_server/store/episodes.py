"""The queries on episode records."""

import sqlite3
from collections.abc import Iterable
from typing import Any

from davf.v1 import run_pb2
from davf_server.store.damage import EPISODES, Damage
from davf_server.store.records import SEALED, is_sealed, seal, tally
from davf_server.store.retention import stride_for

_COLUMNS = f"{SEALED['episodes']}, seal"
_FIELDS = _COLUMNS.split(", ")[1:-1]
_SPAN = "run = :run AND number > :after AND number <= :last"

# An even sample would miss the few successes of a sparse task. So an episode also stays if at most
# `rare` returned as much: a hundredth of the sample, too few to tilt it.
_SAMPLED = f"""((number - 1) % :stride = 0 OR total_reward > coalesce((SELECT total_reward
    FROM episodes WHERE {_SPAN} ORDER BY total_reward DESC LIMIT 1 OFFSET :rare), total_reward))"""
_LEAST_RARE = 8

# An agent that stops leaves a last episode cut short, and not by the time limit of the others.
_STUB = f"""SELECT 1 FROM episodes stub WHERE run = :run AND number = :last AND number > 1
    AND ending = {run_pb2.ENDING_TRUNCATED} AND NOT EXISTS (SELECT 1 FROM episodes
    WHERE run = :run AND number < :last AND ending = stub.ending AND steps = stub.steps)"""
_STRETCH = {
    "episodes": "count(*)",
    "transitions": "max(transitions)",
    "mean_reward": "avg(total_reward)",
    "least_reward": "min(total_reward)",
    "most_reward": "max(total_reward)",
    "mean_steps": "avg(steps)",
    "least_steps": "min(steps)",
    "most_steps": "max(steps)",
    "nodes": "max(nodes)",
    "edges": "max(edges)",
}


class Episodes:
    """`run` is always a run's key, and `last` the number of the last episode to look at."""

    def __init__(self, db: sqlite3.Connection, damage: Damage) -> None:
        self._db, self._damage = db, damage

    def insert(self, run: int, episodes: Iterable[tuple[Any, ...]]) -> None:
        query = "INSERT OR REPLACE INTO episodes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        rows = ((run, *episode) for episode in episodes)
        added = self._db.executemany(query, ((*row, seal(row)) for row in rows)).rowcount
        tally(self._db, "episodes", run, added)

    def thin(self, run: int, last: int, size: int) -> None:
        """Forget all but a sample of `size` or fewer."""
        query = f"DELETE FROM episodes WHERE {_SPAN} AND NOT {_SAMPLED}"
        gone = self._db.execute(query, _sampling(run, 0, last, size)).rowcount
        tally(self._db, "episodes", run, -gone)

    def page(self, run: int, after: int, size: int) -> list[run_pb2.Episode]:
        """Return the next of those numbered above `after`."""
        condition = "run = :run AND number > :after ORDER BY number LIMIT :size"
        return self._select(condition, {"run": run, "after": after, "size": size})

    def sample(self, run: int, after: int, last: int, size: int) -> list[run_pb2.Episode]:
        """Return `size` or fewer: some evenly spread, the rare best, and the last."""
        condition = f"{_SPAN} AND ({_SAMPLED} OR number = :last) ORDER BY number"
        room = size if last - after <= size else size - 1
        return self._select(condition, _sampling(run, after, last, room))[-size:]

    def curve(self, run: int, status: run_pb2.RunStatus, size: int) -> list[run_pb2.Stretch]:
        """Sum them up in `size` stretches or fewer, each short both in episodes and in steps."""
        self._damage.check(run, EPISODES)  # Checking each seal would take longer than the sums.
        span = {"run": run, "after": 0, "last": status.episodes}
        span["last"] -= len(self._db.execute(_STUB, span).fetchall())
        whole = status.episodes <= size
        span["stride"] = 1 if whole else stride_for(status.episodes, size // 2)
        span["width"] = stride_for(status.transitions, size // 2)
        rows = self._db.execute(
            f"SELECT {', '.join(_STRETCH.values())} FROM episodes WHERE {_SPAN} "
            "GROUP BY (number - 1) / :stride + (transitions - 1) / :width ORDER BY max(number)",
            span,
        ).fetchall()
        return [run_pb2.Stretch(**dict(zip(_STRETCH, row, strict=True))) for row in rows]

    def damaged(self, run: int) -> list[object]:
        """Return the numbers of a run's damaged records."""
        rows = self._db.execute(f"SELECT {_COLUMNS} FROM episodes WHERE run = ?", (run,))
        if numbers := [row[1] for row in rows if not is_sealed(row)]:
            self._damage.note(run, EPISODES)
        return numbers

    def delete_damaged(self, run: int) -> None:
        query = "DELETE FROM episodes WHERE run = ? AND number IS ?"
        self._db.executemany(query, [(run, number) for number in self.damaged(run)])

    def _select(self, condition: str, values: dict[str, int]) -> list[run_pb2.Episode]:
        query = f"SELECT {_COLUMNS} FROM episodes WHERE {condition}"
        if not all(map(is_sealed, rows := self._db.execute(query, values).fetchall())):
            raise self._damage.note(values["run"], EPISODES)
        return [run_pb2.Episode(**dict(zip(_FIELDS, row[1:-1], strict=True))) for row in rows]


def _sampling(run: int, after: int, last: int, size: int) -> dict[str, int]:
    rare = min(max(size // 100, _LEAST_RARE), size // 6)
    stride = 1 if last - after <= size else stride_for(last - after, size - rare)
    return {"run": run, "after": after, "last": last, "stride": stride, "rare": rare}

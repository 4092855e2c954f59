"""Logs for the tests, and what a plain reading of them says that a run must hold."""

import csv
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet

HEADER = "episode,obs,action,reward,next_obs,terminated,truncated"


def random_log(seed, count=300, lanes=1, jumps=0.0, flagged=True):
    """Return rows as dicts, from `lanes` environments that take turns at random."""
    random = np.random.default_rng(seed)
    episodes, states = list(range(lanes)), [0] * lanes
    rows = []
    for _ in range(count):
        lane, action = int(random.integers(lanes)), int(random.integers(3))
        state = int(random.integers(9)) if random.random() < jumps else states[lane]
        states[lane] = (state + action) % 9
        terminated, cut = states[lane] == 8, bool(random.random() < 0.05)
        reward = float(random.choice([0, 0, 0.5, -1]))
        cells = episodes[lane], state, action, reward, states[lane], terminated, cut and flagged
        rows.append(dict(zip(HEADER.split(","), cells, strict=True)))
        if terminated or cut:
            episodes[lane], states[lane] = max(episodes) + 1, int(random.integers(2))
    return rows


def save(rows, path):
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pa.table(columns), path, row_group_size=70)
    elif path.suffix == ".npz":
        np.savez_compressed(path, **columns)
    else:
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, columns)
            writer.writeheader()
            writer.writerows(rows)
    return path


def expected(*logs):
    """Return the edges, their rewards, the starts and the goals, one row at a time."""
    edges, rewards, starts, goals = Counter(), Counter(), Counter(), Counter()
    for rows in logs:
        last_rewards = {}
        for row in rows:
            edge = row["obs"], row["action"], row["next_obs"], row["terminated"]
            edges[edge] += 1
            rewards[edge] += row["reward"]
            starts[row["obs"]] += row["episode"] not in last_rewards
            goals[row["obs"]] += row["reward"] > 0 >= last_rewards.pop(row["episode"], 0)
            if not (row["terminated"] or row["truncated"]):
                last_rewards[row["episode"]] = row["reward"]
    return edges, rewards, starts, goals


def held(run):
    """Return the same four, from the run's graph."""
    graph = run.graph()
    nodes = graph.nodes[:, 0]
    columns = nodes[graph.tails], graph.actions, nodes[graph.heads], graph.terminated
    edges = list(zip(*(column.tolist() for column in columns), strict=True))
    pairs = [(edges, graph.counts), (edges, graph.reward_sums)]
    pairs += [(nodes.tolist(), graph.starts), (nodes.tolist(), graph.goals)]
    return tuple(Counter(dict(zip(keys, numbers.tolist(), strict=True))) for keys, numbers in pairs)

"""Logs for the tests, and what a plain reading of them says that a run must hold."""

import csv
from collections import Counter
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from gymnasium import spaces

from tests.support import need

HEADER = "episode,obs,action,reward,next_obs,terminated,truncated"
D4RL = {
    "obs": "observations",
    "action": "actions",
    "reward": "rewards",
    "next_obs": "next_observations",
    "terminated": "terminals",
    "truncated": "timeouts",
}
RLLIB = {
    "episode": "eps_id",
    "obs": "obs",
    "action": "actions",
    "reward": "rewards",
    "next_obs": "new_obs",
    "terminated": "terminateds",
    "truncated": "truncateds",
}
BUFFER_STEPS = 50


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


def arrays(rows, names):
    return {names[key]: np.array([row[key] for row in rows]) for key in rows[0] if key in names}


def save_arrays(named, path):
    if path.suffix == ".npz":
        np.savez(path, **named)
        return path
    need(find_spec("h5py"), "the hdf5 extra is not installed")
    import h5py

    with h5py.File(path, "w") as file:
        for name, array in named.items():
            file.create_dataset(name, data=array, compression="gzip" if np.ndim(array) else None)
    return path


def save_parts(rows, folder):
    """Write 25 rows a file, under names whose alphabetical order is wrong."""
    (folder / "run-1").mkdir(parents=True)
    for number, start in enumerate(range(0, len(rows), 25)):
        table = pa.Table.from_pylist(rows[start : start + 25])
        pyarrow.parquet.write_table(table, folder / "run-1" / f"part-{number}.parquet")
    return folder


def fill_buffer(environments, steps, **options):
    """Return the attributes of Stable-Baselines3's own buffer, and the rows that it was given."""
    need(find_spec("stable_baselines3"), "the agents extra is not installed")
    from stable_baselines3.common.buffers import ReplayBuffer

    size, rows = BUFFER_STEPS * environments, []
    buffer = ReplayBuffer(
        size, spaces.Discrete(9), spaces.Discrete(3), "cpu", environments, **options
    )
    for step in zip(*(random_log(seed, steps) for seed in range(environments)), strict=True):
        now = arrays(step, {key: key for key in step[0]})
        infos = [{"TimeLimit.truncated": row["truncated"] > row["terminated"]} for row in step]
        done = now["terminated"] | now["truncated"]
        buffer.add(now["obs"], now["next_obs"], now["action"], now["reward"], done, infos)
        rows += [row | {"episode": lane} for lane, row in enumerate(step)]
    return dict(vars(buffer)), rows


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
            goals[row["obs"]] += last_rewards.pop(row["episode"], 0) <= 0 < row["reward"]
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

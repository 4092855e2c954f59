"""Keep a store of the current format: python -m tests.service.stores.make

Run it once for each new format. The stores of earlier formats stay, and must still open.
"""

import tarfile
import tempfile
from pathlib import Path

import numpy as np
from gymnasium import spaces

import davf
from davf.v1.run_pb2 import ENDING_TERMINATED, ENDING_TRUNCATED, Piece
from davf_server.store.database import FILE_NAME, FORMAT
from davf_server.store.files import FOLDER_NAME
from tests.service.support import corridor
from tests.support import Server

FILLER_STEPS = 2100  # One in each batch: enough entries to turn a run's log into a checkpoint.
LARGE_STEPS = 4000  # Enough to put a table in a file.
LABELS = {"group": "shaped", "config": {"lr": 0.1}}


def fill(client):
    """Leave each kind of run with a checkpoint, a log after it, a table and an open episode."""
    for nodes in ("exact", "landmarks", "radius"):
        space = spaces.Discrete(4) if nodes == "exact" else spaces.Box(0, 3, (), np.float64)
        window = None if nodes == "exact" else 100
        run = client.create_run(
            nodes, space, spaces.Discrete(2), gamma=0.5, nodes=nodes, window=window
        )
        with run.writer(id="first") as writer:
            ended = Piece(steps=3, ending=ENDING_TERMINATED)
            writer.add_batch([0, 1, 2, 3], [1, 1, 1], [0, 0, 1], [ended])
            for step in range(FILLER_STEPS):
                writer.add_batch(
                    [0, 0], [0], [0], [Piece(episode="open", first_step=step, steps=1)]
                )
            writer.add_batch([0, 1, 2, 3], [1, 1, 1], [0, 0, 1], [ended])
        run.diffuse()
    client.create_run("reset", spaces.Discrete(2), spaces.Discrete(2)).reset_graph()
    large = corridor(client, "large", LARGE_STEPS)  # Since format 2.
    large.diffuse()
    with large.writer() as writer:
        idle = np.zeros(100_000, int)
        writer.add_episode(np.append(idle, 0), idle, idle, terminated=False)


def fill_costs(client):
    """Leave checkpoints of a task that pays −1 a step, and whose goal was reached twice."""
    for nodes in ("exact", "landmarks"):
        window = None if nodes == "exact" else 3000
        run = client.create_run(
            f"costs-{nodes}", spaces.Discrete(4), spaces.Discrete(1), nodes=nodes, window=window
        )
        with run.writer() as writer:
            for _ in range(2):
                writer.add_episode([0, 1, 2, 3], [0] * 3, [-1] * 3)
            for _ in range(FILLER_STEPS):
                writer.add_batch([0, 0], [0], [-1], [Piece(steps=1, ending=ENDING_TRUNCATED)])


def fill_images(client):
    """Leave a run of images with continuous actions, whose route is in a checkpoint's trail."""
    run = client.create_run(
        "images", spaces.Box(0, 255, (32, 32), np.uint8), spaces.Box(-1, 1, (1,))
    )
    with run.writer() as writer:
        writer.add_episode(greys(0, 50, 0, 100, 200), [[0.5], [-0.5], [1], [0.25]], [0, 0, 0, 1])
        for _ in range(FILLER_STEPS):
            writer.add_batch(greys(0, 0), [0], [0], [Piece(steps=1, ending=ENDING_TRUNCATED)])
    run.diffuse(inputs="observations", hidden=[8])


def greys(*levels):
    return np.multiply.outer(levels, np.ones((32, 32), np.uint8))


def main():
    with tempfile.TemporaryDirectory() as name:
        server = Server(Path(name))
        with davf.connect(server.address) as client:
            fill(client)
            fill_costs(client)  # Since format 3. costs-2.tar.gz has it alone, in format 2.
            fill_images(client)  # Since format 4.
            client.create_run("labelled", *[spaces.Discrete(1)] * 2, **LABELS)  # Since format 5.
        server.stop()
        with tarfile.open(Path(__file__).with_name(f"format-{FORMAT}.tar.gz"), "x:gz") as kept:
            for entry in (FILE_NAME, FOLDER_NAME):
                kept.add(Path(name, entry), entry)


if __name__ == "__main__":
    main()

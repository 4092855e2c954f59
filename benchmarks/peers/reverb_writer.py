"""Prints the seconds per step of Reverb's trajectory writer, once for each repeat.

It runs in Reverb's own environment. Reverb listens on every interface, so run it only in a
network namespace, as `benchmarks.ingest` does.
"""

import sys
import time

import numpy as np
import reverb

ITEM_STEPS = 1000


def main(steps: int, repeats: int) -> None:
    table = reverb.Table(
        "steps",
        sampler=reverb.selectors.Uniform(),
        remover=reverb.selectors.Fifo(),
        max_size=1000,
        rate_limiter=reverb.rate_limiters.MinSize(1),
    )
    server = reverb.Server([table])
    client = reverb.Client(f"localhost:{server.port}")
    observations = np.random.default_rng(0).normal(size=(steps, 17)).astype(np.float32)
    for _ in range(repeats):
        start = time.perf_counter()
        with client.trajectory_writer(num_keep_alive_refs=ITEM_STEPS) as writer:
            for step, observation in enumerate(observations, 1):
                writer.append({"observation": observation, "action": 1, "reward": 0.0})
                if step % ITEM_STEPS == 0:
                    item = {name: column[-ITEM_STEPS:] for name, column in writer.history.items()}
                    writer.create_item("steps", 1.0, item)
                    writer.end_episode()
        print((time.perf_counter() - start) / steps, flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

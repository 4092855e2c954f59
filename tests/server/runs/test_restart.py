import numpy as np
from gymnasium import spaces

import davf


def picture(run):
    graph, status = run.graph(), run.status()
    return (
        {name: column.tolist() for name, column in vars(graph).items()},
        (status.transitions, status.goals, status.epoch, status.nodes, status.table_version),
        run.episodes(),
        run.diffusions(),
        run.writers(),
        run.table().node_values.tolist(),
    )


def test_a_killed_server_comes_back_as_it_was(start_server):
    server, rng = start_server(), np.random.default_rng(0)
    client = davf.connect(server.address, timeout=120)
    moves = spaces.Discrete(2)
    runs = [
        client.create_run("log only", spaces.Discrete(50), moves, reset_every=3),
        client.create_run("checkpointed", spaces.MultiDiscrete([5, 10]), moves, reset_every=3),
        client.create_run("window", spaces.Box(0, 9, (2,)), moves, window=2000),
    ]
    writers = [run.writer() for run in runs]
    for run, writer, steps in zip(runs, writers, (10, 60_000, 100_000), strict=True):
        for episode in range(8):
            observations = rng.integers(0, 5, (steps + 1, *run.observation_space.shape))
            writer.add_episode(
                observations, rng.integers(0, 2, steps), np.arange(steps) == steps - 1
            )
            if episode == 4:
                writer.flush()
                run.diffuse()
                run.reset_graph()
        writer.reset(observations[0])
        writer.step(0, 2, observations[1], False, False)
        writer.flush()
    before = [picture(run) for run in runs]
    server.kill()
    server.start()
    assert [picture(client.get_run(run.name)) for run in runs] == before

    for run, writer in zip(runs, writers, strict=True):
        writer.step(0, 3, np.zeros(run.observation_space.shape, int), True, False)
        writer.close()
        assert (run.episodes()[-1].steps, run.episodes()[-1].total_reward) == (2, 5)
        assert run.diffuse().version == 2

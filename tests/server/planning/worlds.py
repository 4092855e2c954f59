"""Small worlds with walls, and random walks in them."""

import numpy as np
from gymnasium.spaces import Box

STEP = 0.25

# Each gives the signed distance from a wall that parts a 10 × 10 room.
WALLS = {
    "upright": lambda places: places[..., 0] - 5,
    "slanted": lambda places: (places - 5) @ [np.cos(0.5), np.sin(0.5)],
    "box": lambda places: abs(places - 5).max(axis=-1) - 2.5,
}


def move(places, actions, wall, thickness, door=np.inf):
    """A step into the wall goes nowhere. Above `door` there is no wall."""
    to = np.clip(places + STEP * actions, 0, 10)
    free = (wall(to) * np.sign(wall(places)) > thickness / 2) | (to[..., 1] > door)
    return np.where(free[..., None], to, places)


def wander(client, name, wall, thickness, door=np.inf, episodes=300):
    """Return a run of walks with no reward, and all the places that they went through."""
    random = np.random.default_rng(0)
    starts = random.uniform(0, 10, (2 * episodes, 2))
    places, pushes = [starts[abs(wall(starts)) > thickness / 2][:episodes]], [0.0]
    for _ in range(100):
        pushes.append(np.clip(0.8 * pushes[-1] + random.normal(0, 0.5, (episodes, 2)), -1, 1))
        places.append(move(places[-1], pushes[-1], wall, thickness, door))
    places, pushes = (np.stack(part, axis=1, dtype="f") for part in (places, pushes[1:]))
    run = client.create_run(name, Box(0, 10, (2,)), Box(-1, 1, (2,)))
    with run.writer() as writer:
        for episode in zip(places, pushes, strict=True):
            writer.add_episode(*episode, np.zeros(100), False)
    return run, places.reshape(-1, 2)

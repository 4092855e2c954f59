"""The bundled environments. Importing this registers them with Gymnasium, under `davf/`."""

from typing import Any

import gymnasium as gym

from davf.errors import InvalidInput

for _name, _sizes in {"FourRooms": (13, 22, 29), "Maze": (25, 41)}.items():
    _entry_point = f"{__name__}.grid:{_name}"
    gym.register(f"davf/{_name}-v0", _entry_point)
    for _size in _sizes:
        gym.register(f"davf/{_name}{_size}-v0", _entry_point, kwargs={"size": _size})

gym.register("davf/DoorKey8x8-v0", f"{__name__}.doorkey:DoorKey")

for _name, _module, _steps in [
    ("SparseMountainCar", "classic", 400),
    ("SparseAcrobot", "classic", 200),
    ("SparseHalfCheetah", "cheetah", 1000),
]:
    gym.register(f"davf/{_name}-v0", f"{__name__}.{_module}:{_name}", max_episode_steps=_steps)


def make(env_id: str, **arguments: Any) -> gym.Env[Any, Any]:
    """Return `gymnasium.make`'s environment, or say what is wrong with the request."""
    try:
        return gym.make(env_id, **arguments)
    except (gym.error.Error, ImportError, TypeError, ValueError, LookupError) as error:
        raise InvalidInput(f"cannot make the environment {env_id!r}: {error}") from None

"""Reads a Minari dataset that is on this machine."""

from collections.abc import Generator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from davf.data.columns import ROLES, Columns
from davf.data.source import Chunk, Source
from davf.errors import InvalidInput
from davf.layout import Layout


def read_minari(path: Path, known: Sequence[Layout]) -> Source:
    """Open a dataset by its folder or its id. `known` layouts decide the order of a Dict's keys."""
    try:
        dataset = _load(path)
    except ImportError:
        raise InvalidInput(
            'reading a Minari dataset needs an extra: pip install ".[minari]" in a clone of davf'
        ) from None
    except (AssertionError, AttributeError, TypeError):  # Minari's ways of checking metadata.
        raise InvalidInput("the dataset's metadata.json is damaged") from None
    space, texts = dataset.observation_space, []
    if isinstance(space, spaces.Dict):
        texts = [key for key, part in space.items() if isinstance(part, spaces.Text)]
        space = spaces.Dict([(key, part) for key, part in space.items() if key not in texts])
    declared = Layout.of(space), Layout.of(dataset.action_space, "action")
    observations, actions = (
        next((other for other in known if other.what == own.what and other.matches(own)), own)
        for own in declared
    )
    columns = Columns([*ROLES, *(f"observations[{key!r}]" for key in texts)], {})
    chunks = _chunks(dataset, observations, actions)
    return Source(columns, chunks, layouts=(observations, actions))


def _load(path: Path) -> Any:
    import minari
    from minari.dataset.minari_storage import MinariStorage
    from minari.storage.datasets_root_dir import get_dataset_path

    root = path if path.is_dir() else get_dataset_path(path.as_posix())
    folder = root / "data" if (root / "data").is_dir() else root
    if not (folder / "metadata.json").is_file():
        raise InvalidInput(
            f"there is no Minari dataset in {root}. Name a log's file, or a dataset that "
            "`minari list local` shows"
        )
    # Minari would learn the spaces by running whatever code the dataset names.
    if not {"observation_space", "action_space"} <= MinariStorage.read_raw_metadata(folder).keys():
        raise InvalidInput("the dataset does not record its spaces; save it again with Minari")
    return minari.MinariDataset(folder)


def _chunks(dataset: Any, observations: Layout, actions: Layout) -> Generator[Chunk, None, None]:
    for count, episode in enumerate(dataset.iterate_episodes(), 1):
        seen = episode.observations
        if isinstance(observations.space, spaces.Dict):
            seen = {key: seen[key] for key in observations.space}
        try:
            rows = observations.rows(seen, bounded=False)
            taken = actions.rows(episode.actions, bounded=False)
        except InvalidInput as error:
            raise InvalidInput(f"episode {episode.id}: {error}") from None
        ids = np.full(len(taken), episode.id)
        cells = [ids, rows[:-1], taken, episode.rewards, rows[1:]]
        cells += [episode.terminations, episode.truncations]
        if any(len(column) != len(taken) for column in cells):
            raise InvalidInput(f"episode {episode.id} has arrays whose lengths do not agree")
        if len(taken):
            locate = partial("episode {}, step {}".format, episode.id)
            yield Chunk(dict(enumerate(cells)), locate, count / len(dataset))

"""Reads a Minari dataset that is on this machine."""

from collections.abc import Generator, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from davf.data.columns import Columns
from davf.data.infer import without_bounds
from davf.data.source import Chunk, Source
from davf.errors import InvalidInput
from davf.layout import Layout

_HEADER = ("episode", "obs", "action", "reward", "next_obs", "terminated", "truncated")
_JPEG_START = b"\xff\xd8\xff"
_DIMMEST_PICTURE = 64  # JPEG errs by several levels, which ruins numbers that all lie below this.
_RECORD_AGAIN = "Record the dataset again with jpeg_encoding=False"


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
    observations, actions = (_in_known_order(own, known) for own in declared)
    columns = Columns([*_HEADER, *(f"observations[{key!r}]" for key in texts)], {})
    notes: list[str] = []
    chunks = _chunks(dataset, without_bounds(observations), without_bounds(actions), notes)
    return Source(columns, chunks, layouts=(observations, actions), notes=notes)


def data_folder(path: Path) -> Path:
    """Return the folder that holds a dataset's episodes and its metadata."""
    from minari.storage.datasets_root_dir import get_dataset_path

    root = path if path.is_dir() else get_dataset_path(path.as_posix())
    folder = root / "data" if (root / "data").is_dir() else root
    if not (folder / "metadata.json").is_file():
        raise InvalidInput(
            f"there is no Minari dataset in {root}. Name a log's file, or a dataset that "
            "`minari list local` shows"
        )
    return folder


def _in_known_order(own: Layout, known: Sequence[Layout]) -> Layout:
    alike = (other for other in known if without_bounds(other).matches(without_bounds(own)))
    return next((other for other in alike if other.what == own.what), own)


def _load(path: Path) -> Any:
    import minari
    from minari.dataset.minari_storage import MinariStorage

    folder = data_folder(path)
    # Minari would learn the spaces by running whatever code the dataset names.
    if not {"observation_space", "action_space"} <= MinariStorage.read_raw_metadata(folder).keys():
        raise InvalidInput("the dataset does not record its spaces; save it again with Minari")
    return minari.MinariDataset(folder)


def _chunks(
    dataset: Any, observations: Layout, actions: Layout, notes: list[str]
) -> Generator[Chunk, None, None]:
    brightest: dict[str, int] = {}
    lossy = dataset.storage.metadata.get("jpeg_encoding", True)
    for count, episode in enumerate(dataset.iterate_episodes(), 1):
        seen = episode.observations
        for name, frames in _from_jpeg(dataset.observation_space, seen) if lossy else ():
            brightest[name] = max(brightest.get(name, 0), int(frames.max()))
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
    for name, highest in brightest.items():
        if highest < _DIMMEST_PICTURE:
            raise InvalidInput(
                f"Minari stored {name} as JPEG, though they are grids of numbers up to {highest}, "
                f"so distinct states have merged. {_RECORD_AGAIN}"
            )
        notes.append(f"Minari stored {name} as JPEG, so states that differ little may have merged")


def _from_jpeg(space: Any, seen: Any, name: str = "observations") -> Iterator[tuple[str, Any]]:
    """Yield the parts of an episode's observations that Minari has decoded from JPEG."""
    from minari.dataset.minari_storage import is_image_space

    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _from_jpeg(part, seen[key], f"{name}[{key!r}]")
    elif is_image_space(space):
        yield name, seen
    elif np.shape(seen[0]) != space.shape and np.asarray(seen[0]).tobytes()[:3] == _JPEG_START:
        # Minari 0.5.3 encodes any array of bytes, but decodes only those that it takes for images.
        raise InvalidInput(
            f"Minari stored {name} as JPEG, which does not keep their numbers. {_RECORD_AGAIN}"
        )

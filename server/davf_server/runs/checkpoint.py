"""Named arrays as the parts of a checkpoint: a JSON list of them, then their bytes."""

import io
import json
from collections.abc import Iterator, Mapping
from itertools import chain

import numpy as np

from davf.arrays import AnyArray
from davf_server.store.files import Blob

_PART_BYTES = 16 << 20


def split(arrays: Mapping[str, AnyArray]) -> list[Blob]:
    """Return the parts."""
    contents = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    return [json.dumps(contents).encode(), *chain.from_iterable(map(_parts, arrays.values()))]


def join(parts: Iterator[bytes]) -> dict[str, AnyArray]:
    """Undo `split`. No parts are no arrays."""
    if (first := next(parts, b"[]")).startswith(b"PK"):  # Before format 5, one NPZ file.
        return dict(np.load(io.BytesIO(b"".join([first, *parts]))))
    arrays = {name: np.empty(shape, dtype) for name, dtype, shape in json.loads(first)}
    for room, part in zip(chain.from_iterable(map(_parts, arrays.values())), parts, strict=True):
        room[:] = part
    return arrays


def _parts(array: AnyArray) -> list[memoryview]:
    data = array.ravel().view(np.uint8).data
    return [data[start : start + _PART_BYTES] for start in range(0, len(data), _PART_BYTES)]

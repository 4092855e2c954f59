"""Writes NPZ and HDF5 files again with shaped rewards."""

import shutil
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from davf.arrays import AnyArray
from davf.data.read_arrays import open_hdf5
from davf.data.shaped import RAW_REWARD, VALUE, Shaped, reward_type


def write_npz(path: Path, shaped: Shaped, target: Path) -> None:
    """Copy each array's bytes, so that no pickle is ever loaded."""
    with zipfile.ZipFile(path) as log, np.load(path) as arrays:
        members = log.infolist()
        results = _results(shaped, arrays)
        method = max(member.compress_type for member in members)
        with zipfile.ZipFile(target, "w", method, compresslevel=1) as copy:
            for member in members:
                name = member.filename
                if name.removesuffix(".npy") == shaped.reward_name:
                    name = f"{RAW_REWARD}.npy"
                with log.open(member) as old, copy.open(name, "w", force_zip64=True) as new:
                    shutil.copyfileobj(old, new, 1 << 20)
            for name, array in results.items():
                with copy.open(f"{name}.npy", "w", force_zip64=True) as new:
                    np.save(new, array)


def write_hdf5(path: Path, shaped: Shaped, target: Path) -> None:
    """Copy the file, and change the copy."""
    shutil.copyfile(path, target)
    with open_hdf5(path) as log, open_hdf5(target, "r+") as copy:
        put_arrays(copy, shaped.reward_name, _results(shaped, log))
        if shaped.reward_position is not None:
            copy[shaped.reward_name].attrs.update(log[shaped.reward_name].attrs)


def put_arrays(group: Any, reward_name: str, arrays: dict[str, AnyArray]) -> None:
    """Add arrays to an HDF5 group. Its rewards are never written to: they may be another file's."""
    if group.get(reward_name, getlink=True) is not None:
        group.move(reward_name, RAW_REWARD)
    group.update(arrays)


def _results(shaped: Shaped, log: Any) -> dict[str, AnyArray]:
    """Return the rewards and the values, in the shape of the log's own rewards."""
    if shaped.reward_position is None:
        steps, lanes = len(log[shaped.action_name]), shaped.environments
        raw = np.zeros((steps, lanes) if lanes > 1 else steps, np.float32)
    else:
        raw = log[shaped.reward_name][()]
    rewards = raw.astype(reward_type(raw.dtype), order="C")
    values = np.zeros_like(rewards)
    rewards.flat[shaped.places], values.flat[shaped.places] = shaped.take(len(shaped.places))
    return {shaped.reward_name: rewards, VALUE: values}

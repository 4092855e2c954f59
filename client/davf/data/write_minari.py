"""Writes a Minari dataset again with shaped rewards.

Minari's own writer would encode pictures a second time, so its files are changed directly.
"""

import json
from pathlib import Path

import numpy as np
import pyarrow.feather
import pyarrow.parquet

from davf.data.folders import copy_all_but
from davf.data.read_arrays import open_hdf5
from davf.data.read_minari import data_folder
from davf.data.shaped import VALUE, Shaped, refuse_shaped, reward_type
from davf.data.write_arrays import put_arrays
from davf.data.write_parts import with_results

_HDF5_FILE = "main_data.hdf5"
_TABLES = {
    "arrow": (pyarrow.feather.read_table, pyarrow.feather.write_feather),
    "parquet": (pyarrow.parquet.read_table, pyarrow.parquet.write_table),
}


def write_minari(path: Path, shaped: Shaped, target: Path) -> None:
    """Write the dataset into `target/data`."""
    folder, copy = data_folder(path), target / "data"
    copy_all_but([folder / _HDF5_FILE], folder, copy)
    metadata = json.loads((folder / "metadata.json").read_bytes())
    episodes, form = range(metadata["total_episodes"]), metadata["data_format"]
    if form == "hdf5":
        with open_hdf5(folder / _HDF5_FILE) as log, open_hdf5(copy / _HDF5_FILE, "w") as file:
            file.attrs.update(log.attrs)
            for name in log:
                # In a combined dataset, an episode may be a link into another dataset's file.
                log.copy(log[name], file, name, expand_external=True)
            for group in (file[f"episode_{episode}"] for episode in episodes):
                refuse_shaped(group)
                raw = group["rewards"]
                rewards, values = shaped.take(len(raw))
                rewards = rewards.astype(reward_type(raw.dtype))
                put_arrays(group, "rewards", {"rewards": rewards, VALUE: values})
        return
    read, write = _TABLES[form]
    for episode in episodes:
        [part] = (copy / str(episode)).glob(f"*.{form}")
        table = read(folder / part.relative_to(copy))
        refuse_shaped(table.column_names)
        # The last row holds only the last observation.
        rewards, values = (np.append(column, 0) for column in shaped.take(len(table) - 1))
        write(with_results(table, "rewards", rewards, values), part)

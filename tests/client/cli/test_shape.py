import csv
from pathlib import Path

import numpy as np
import pytest

SAMPLE = Path(__file__).parents[3] / "examples" / "walks.csv"


def test_shape_diffuses_and_writes_the_log_again(command, walks, name):
    done = command.json("shape", name, SAMPLE, "shaped.csv", "--method", "laplacian")
    table = walks.table(done["version"])
    assert (done["rows"], table.method, table.info.options["shaping"]) == (220, "laplacian", True)
    with open("shaped.csv") as file:
        row = next(csv.DictReader(file))
    before, after = table.potential([[0, 0], [0, 1]])
    assert float(row["reward"]) == pytest.approx(0.99 * after - before)
    command("shape", name, SAMPLE, "again.csv", "--version", table.version)
    assert Path("again.csv").read_bytes() == Path("shaped.csv").read_bytes()
    words = ["shape", name, SAMPLE, "again.csv", "--version", table.version, "--seed", 1]
    assert "takes no diffusion options" in command.fails(*words)


def test_a_sink_gives_rewards_to_a_log_that_has_none(command, name):
    states = np.array([0, 1, 2, 3, 4, 3, 2, 1, 0])
    np.savez("log.npz", s=states, actions=np.arange(9) // 4, terminals=np.arange(9) == 8, score=0)
    log = [name, "log.npz", "--column", "obs=s", "--column", "reward="]
    output = command("import", *log)
    assert "as in OGBench" in output
    assert "no rewards" in output
    assert "Wrote 9 rows" in command("shape", *log, "shaped.npz", "--sink", 4)
    rewards = np.load("shaped.npz")["rewards"]
    assert rewards[:4].min() > rewards[4:8].max()


def test_a_wrong_target_is_refused_before_any_diffusion(command, walks, name):
    Path("log.csv").write_bytes(SAMPLE.read_bytes())
    assert "the log itself" in command.fails("shape", name, "log.csv", "log.csv")
    assert walks.status().table_version == 0

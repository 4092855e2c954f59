import math
import os
import time
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

import davf
from davf_agents.experiment import journal
from davf_agents.experiment.plan import Experiment, Outcome, Trial
from davf_agents.experiment.summary import Summary, table
from davf_agents.experiment.workers import in_parallel

PLAN = Experiment([("a", "slow"), ("a", "fast"), ("b", "fast")], range(3), print, "steps")


@pytest.mark.parametrize("count", [6, 9, 10, 20, 21, 100])
def test_the_interval_is_the_narrowest_that_holds_the_median_95_times_in_100(count):
    low, high = Summary.of({seed: seed for seed in range(count)}).interval
    assert low + high == count - 1
    assert 2 * binom.cdf(low, count, 0.5) <= 0.05 < 2 * binom.cdf(low + 1, count, 0.5)


def test_a_failed_seed_ranks_last_and_is_listed():
    scores = {0: 5, 1: None, 2: 7}
    assert Summary.of(scores) == Summary(7, (5, math.inf), 3, (1,))
    assert Summary.of(scores, lower_is_better=False) == Summary(5, (-math.inf, 7), 3, (1,))


def test_the_table_compares_with_the_baseline():
    scores = {"slow": [3000, 2000, None], "fast": [10, 20, 30]}
    results = {Trial("a", a, n): Outcome(s) for a in scores for n, s in enumerate(scores[a])}
    lines = table(replace(PLAN, baseline="slow"), results).splitlines()
    assert [[cell.strip() for cell in line.split("|")[2:-1]] for line in lines[2:4]] == [
        ["slow", "3,000", "2,000 to failed", "1x", "1 of 3 (seeds 2)"],
        ["fast", "20", "10 to 30", "150x", "0 of 3"],
    ]


def test_trials_can_be_chosen():
    assert len(PLAN.trials([], [], None)) == 9
    assert PLAN.trials(["b"], [], range(7, 8)) == [Trial("b", "fast", 7)]
    with pytest.raises(davf.InvalidInput, match="no arm 'quick'; use slow, fast"):
        PLAN.trials([], ["quick"], None)
    with pytest.raises(davf.InvalidInput, match="slow is not run on b"):
        PLAN.trials(["b"], ["slow"], None)


def test_a_journal_cut_at_any_byte_resumes_with_its_whole_results(tmp_path):
    path = tmp_path / "results.jsonl"
    first, second, third = (Trial("a", "fast", seed) for seed in range(3))
    journal.append(path, first, Outcome(np.float32(1.5), {"curve": np.arange(2)}))
    kept = path.stat().st_size
    journal.append(path, second, Outcome(None))
    whole = path.read_bytes()
    for size in range(kept, len(whole)):
        path.write_bytes(whole[:size])
        journal.resume(path)
        journal.append(path, third, Outcome(2))
        results = journal.read(path)
        assert results[first] == Outcome(1.5, {"curve": [0, 1]})
        assert list(results) == (
            [first, second, third] if size == len(whole) - 1 else [first, third]
        )


def test_a_damaged_journal_is_named_and_left_alone(tmp_path):
    path = tmp_path / "results.jsonl"
    path.write_text('{"task": "a"}\n')
    with pytest.raises(davf.DamagedData, match="line 1 of"):
        journal.resume(path)
    assert path.read_text() == '{"task": "a"}\n'


def test_a_failure_ends_the_workers_that_are_still_busy():
    with pytest.raises(ValueError, match="non-negative"):
        list(in_parallel(time.sleep, [3600, -1], workers=2))


def test_a_worker_that_dies_is_a_clear_error():
    with pytest.raises(davf.WorkerLost):
        list(in_parallel(os._exit, [1], workers=1))

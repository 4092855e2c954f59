"""Short work is answered whatever else runs, and long work still ends."""

from contextlib import ExitStack

import numpy as np
import psutil
import pytest
from gymnasium import spaces

import davf
from davf_server.jobs.line import Line
from tests.service.support import SLOW, corridor, running
from tests.support import eventually


def test_every_kind_of_short_request_passes_long_diffusions(start_server):
    server = start_server("--workers=1", "--inline-mb=0")
    with davf.connect(server.address, timeout=120) as client:
        long, short = corridor(client, "long", 20_000), corridor(client, "short", 2)
        line = client.create_run("line", spaces.Box(0, 9, (1,)), spaces.Discrete(2))
        with line.writer() as writer:
            writer.add_episode(np.arange(4.0)[:, None], [1, 1, 1], [0, 0, 1])
        first, second = (running(long.start_diffusion(**SLOW, seed=seed)) for seed in (1, 2))

        assert short.diffuse().values(1) == 1
        assert short.routes().actions.tolist() == [1, 1]
        assert line.graph().counts.sum() == pytest.approx(3)
        assert short.planner().act(0, 2) == 1
        assert [job.status().state for job in (first, second)] == ["running", "waiting"]
        assert len(psutil.Process(server.process.pid).children()) == 2

        first.cancel()
        eventually(lambda: second.status().progress > 0)  # It has kept its place in the line.
        assert second.status().state == "running"


@pytest.mark.parametrize(
    ("sizes", "short"), [([5] * 9 + [99], 9), ([5] * 3 + [1] + [5] * 9, 3)], ids=["last", "least"]
)
def test_a_crowd_of_long_work_holds_up_a_newcomer_for_two_trials_at_most(sizes, short):
    line, stopped = Line(places=1), []
    with ExitStack() as stack:
        tickets = [stack.enter_context(line.joined(size, 0)) for size in sizes]
        while not tickets[short].admitted.is_set():
            holder, trying = (ticket for ticket in tickets if ticket.admitted.is_set())
            line.has_run(holder, 2, pytest.fail)
            line.has_run(trying, 2, lambda: stopped.append(True))
        assert 0 < len(stopped) <= 2


def test_work_of_a_known_length_stops_only_a_trial_that_is_much_longer():
    line = Line(places=1)
    with line.joined(1, 0), line.joined(1, 3) as trying, line.joined(1, 3) as waiting:
        line.has_run(trying, 4, pytest.fail)
        assert not waiting.admitted.is_set()
        line.has_run(trying, 8, lambda: None)
        assert (trying.admitted.is_set(), waiting.admitted.is_set()) == (False, True)

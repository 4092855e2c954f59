import numpy as np
import pytest

from davf_server.experience.episodes import step_indices, stitch
from davf_server.experience.steps import Steps
from davf_server.experience.window import Window
from tests.server.experience.episodes import episode, split


def labelled(number, length, paid_at=None):
    """An episode whose observations say which episode and which step they are."""
    rewards = np.arange(length) == paid_at
    rows = np.column_stack([np.full(length + 1, number), np.arange(length + 1)])
    return episode(rows, rewards, number, terminated=paid_at == length - 1)


def held(steps):
    """Return the (episode, step) of each transition, having checked that it is a true one."""
    before, after = steps.observations[steps.tails], steps.observations[steps.tails + 1]
    assert (after - before == [0, 1]).all()
    assert (before[:, 0] == np.repeat(steps.episodes, steps.lengths)).all()
    assert (before[:, 1] == step_indices(steps)).all()
    assert (steps.actions == before[:, 1] % 3).all()
    return set(map(tuple, before.tolist()))


def assert_same(left, right):
    for name in Steps.__annotations__:
        np.testing.assert_array_equal(getattr(left, name), getattr(right, name), name)


def test_a_piece_with_no_steps_is_dropped():
    window = Window(10)
    window.add(episode([0.0], [], first_step=5))
    window.add(labelled(1, 3))
    assert window.snapshot().lengths.tolist() == [3]


def test_it_keeps_the_latest_steps_and_the_rewarded_episode():
    window = Window(200)
    for number in range(100):
        window.add(labelled(number, 30, paid_at=29 if number == 2 else None))
        assert len(window.snapshot().rewards) == min(200, 30 * (number + 1))
    steps = window.snapshot()
    everything = [(number, step) for number in range(100) for step in range(30)]
    assert held(steps) == {*everything[60:90], *everything[-170:]}
    assert steps.terminal.sum() == steps.goals.sum() == 1


def test_rewarded_episodes_leave_room_for_the_latest():
    window = Window(200)
    for number in range(40):
        window.add(labelled(number, 20, paid_at=19 if number < 20 else None))
    assert sorted(window.snapshot().episodes) == [*range(15, 20), *range(35, 40)]


def test_endless_interleaved_episodes_keep_their_ends_and_the_steps_near_a_reward():
    window = Window(400)
    streams = [labelled(0, 3000, paid_at=500), labelled(1, 3000)]
    for pieces in zip(*(split(whole, range(2, 3000, 2)) for whole in streams), strict=True):
        window.add(Steps.concatenate(pieces))
    kept = held(window.snapshot())
    assert len(kept) == 400
    assert kept >= {(0, step) for step in range(410, 590)}
    assert kept >= {(number, step) for number in (0, 1) for step in range(2900, 3000)}


def test_a_checkpoint_restores_the_same_window():
    window, restored = Window(100), Window(100)
    for number in range(9):
        window.add(labelled(number, 35, paid_at=7 if number == 1 else None))
    restored.absorb(window.snapshot())
    assert_same(restored.snapshot(), window.snapshot())


@pytest.mark.parametrize("seed", range(10))
def test_stitching_undoes_any_split(seed):
    random = np.random.default_rng(seed)
    wholes = [
        episode(random.normal(size=21), random.integers(2, size=20), n, terminated=n % 2 == 0)
        for n in range(4)
    ]
    pieces = [p for whole in wholes for p in split(whole, np.sort(random.integers(21, size=4)))]
    random.shuffle(pieces)
    assert_same(stitch(Steps.concatenate(pieces)), Steps.concatenate(wholes))


def test_stitching_invents_no_step_across_a_jump():
    pieces = Steps.concatenate([episode([0, 1], [0]), episode([7, 8], [0], first_step=1)])
    assert_same(stitch(pieces), pieces)


def test_float_actions_join_those_that_an_older_store_did_not_keep():
    def steps(actions):
        flags, one = np.zeros(2, bool), np.zeros(1, int)
        return Steps(np.zeros((3, 1)), actions, np.zeros(2), flags, one + 2, one, one, flags[:1])

    window = Window(10)
    window.absorb(steps(np.zeros(2, np.int32)))
    window.add(steps(np.float32([[1, 2], [3, 4]])))
    np.testing.assert_array_equal(window.snapshot().actions, [[np.nan] * 2] * 2 + [[1, 2], [3, 4]])

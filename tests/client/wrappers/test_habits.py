"""What environments and trainers really hand over."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from davf.wrappers import RecordTransitions, ShapeReward
from tests.client.wrappers.corridor import Corridor, create_run, play
from tests.client.wrappers.test_vector import corridor, drive


class Boxed(gym.Wrapper):
    """Gives every number as an array of one element."""

    def reset(self, **arguments):
        return np.array([self.env.reset(**arguments)[0]]).ravel(), {}

    def step(self, action):
        *numbers, _ = self.env.step(np.ravel(action)[0])
        said = {"is_success": np.array([numbers[2]])}
        return *(np.array([number]).ravel() for number in numbers), said


@pytest.mark.parametrize("floats", [True, False])
def test_numbers_may_be_arrays_of_one_element(shape, floats):
    plain = shape(Corridor(floats=floats), blocking=True, gamma=0.9)
    boxed = shape(
        Boxed(Corridor(floats=floats)), blocking=True, gamma=np.array([0.9]), scale=np.ones(1)
    )
    boxed = gym.wrappers.TransformAction(boxed, lambda action: np.array([action]), None)
    for ours, theirs in zip(play(boxed, 12), play(plain, 12), strict=True):
        np.testing.assert_allclose(ours[1], theirs[1])
    assert boxed.env.run.status().profile.reported


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_an_observation_may_lie_outside_its_box(client, name, shape, dtype):
    space = spaces.Dict(place=spaces.Box(1, 3, (1,), dtype))
    task = gym.wrappers.TransformObservation(
        Corridor(), lambda o: {"place": o.astype(dtype)}, space
    )
    env = shape(task, create_run(client, name, task), blocking=True)
    played = play(env, 12)
    env.flush()
    assert env.run.status().transitions == sum(len(rewards) for _, rewards, _, _ in played)
    assert (played[-1][1] != played[-1][2]).any()


def assert_true_edges(run):
    graph = run.graph()
    tails, heads = graph.nodes[graph.tails, 0], graph.nodes[graph.heads, 0]
    assert (heads == np.maximum(0, tails + 2 * graph.actions - 1)).all()
    assert graph.goals.sum() == graph.reward_sums.sum() > 0


@pytest.mark.parametrize("mode", [AutoresetMode.SAME_STEP, AutoresetMode.NEXT_STEP])
def test_a_vectors_metadata_may_name_another_vectors_mode(client, name, mode):
    vector = SyncVectorEnv([corridor] * 2, autoreset_mode=mode)
    [other] = {AutoresetMode.SAME_STEP, AutoresetMode.NEXT_STEP} - {mode}
    vector.metadata = {"autoreset_mode": other}
    run = create_run(client, name, corridor())
    drive(RecordTransitions(vector, run), 100)
    assert_true_edges(run)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_passes_on_each_copys_word_on_success(client, name, mode):
    class Modest(gym.Wrapper):
        def step(self, action):
            *step, _ = self.env.step(action)
            return *step, {"success": step[0] == 4} if any(step[2:]) else {}

    vector = SyncVectorEnv([lambda: Modest(corridor())] * 3, autoreset_mode=mode)
    run = create_run(client, name, corridor())
    drive(RecordTransitions(vector, run), 100)
    assert run.status().profile.reported
    assert_true_edges(run)


class LikeSuperSuit(gym.vector.VectorEnv):
    """It has one copy's spaces and a list of infos, and resets in the same step."""

    def __init__(self):
        self.copies, self.num_envs, self.metadata = [corridor(), corridor()], 2, {}
        self.observation_space, self.action_space = spaces.Discrete(5), spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return np.array([env.reset()[0] for env in self.copies]), [{}, {}]

    def step(self, actions):
        steps = [list(env.step(a)) for env, a in zip(self.copies, actions, strict=True)]
        for env, step in zip(self.copies, steps, strict=True):
            if step[2] or step[3]:
                step[4], step[0] = {"terminal_observation": step[0]}, env.reset()[0]
        *columns, infos = zip(*steps, strict=True)
        return *map(np.array, columns), list(infos)


@pytest.mark.filterwarnings("ignore:.*autoreset_mode")
def test_a_vector_in_supersuits_style(client, name):
    run = create_run(client, name, corridor())
    env = ShapeReward(LikeSuperSuit(), run, blocking=True)
    env.reset()
    for actions in np.random.default_rng(0).integers(2, size=(100, 2)):
        _, rewards, terminated, _, infos = env.step(actions)
        assert [info["raw_reward"] for info in infos] == terminated.tolist()
    env.close()
    assert rewards.all()
    assert run.status().transitions == 200
    assert_true_edges(run)

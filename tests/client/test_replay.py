import gc
import logging
import pickle
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import DQN, SAC
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import davf
from davf.sb3 import ShapedReplayBuffer

GAMMA = 0.9
LENGTH, LIMIT = 5, 11
VIEWS = {
    "box": (spaces.Box(0, LENGTH, (1,)), lambda cell: np.float32([cell])),
    "discrete": (spaces.Discrete(LENGTH + 1), int),
    "dict": (
        spaces.Dict(cell=spaces.Discrete(LENGTH + 1), twice=spaces.Box(0, 2 * LENGTH, (1,))),
        lambda cell: {"cell": cell, "twice": np.float32([2 * cell])},
    ),
    "beyond": (spaces.Box(0, 2, (1,), np.int64), lambda cell: np.array([cell])),
}


class Corridor(gym.Env):
    """Pays 1 at its far end, and keeps its own account of what happened."""

    def __init__(self, view="box", action_space=None, pay=1.0):
        self.observation_space, self.show = VIEWS[view]
        self.action_space = action_space or spaces.Discrete(2)
        self.pay, self.steps, self.starts = pay, [], 0

    def reset(self, *, seed=None, options=None):
        self.cell = self.time = 0
        return self.show(0), {}

    def step(self, action):
        forward = np.ravel(action)[0] > (12 if self.action_space.shape else 0)
        cell, self.cell = self.cell, max(0, self.cell + (1 if forward else -1))
        self.starts += self.time == 0
        self.time += 1
        arrived = self.cell == LENGTH
        self.steps.append((cell, np.ravel(action)[0], self.cell, arrived))
        return self.show(self.cell), self.pay * arrived, arrived, self.time == LIMIT, {}


def vector(count=1, **settings):
    return DummyVecEnv([partial(Corridor, **settings)] * count)


def learner(env, algorithm=DQN, memory=False, **buffer):
    """It acts at random, and never trains."""
    torch.set_num_threads(1)
    return algorithm(
        "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy",
        env,
        buffer_size=300,
        learning_starts=10_000,
        gamma=GAMMA,
        policy_kwargs={"net_arch": [4]},
        optimize_memory_usage=memory,
        replay_buffer_class=ShapedReplayBuffer,
        replay_buffer_kwargs={"blocking": True, "gamma": GAMMA} | buffer,
        seed=0,
    )


@pytest.fixture(scope="module", autouse=True)
def dropped(server):
    """A buffer sends its last steps when it is collected, which must be while the server lives."""
    yield
    gc.collect()


@pytest.fixture
def shared(server, monkeypatch):
    monkeypatch.setenv("DAVF_ADDRESS", server.address)


def both(buffer, plain, env=None):
    """Return the same transitions from a buffer, and from the library's own with its contents."""
    twin = object.__new__(plain)
    vars(twin).update(vars(buffer))
    batches = []
    for source, normaliser in [(buffer, env), (twin, env), (twin, None)]:
        np.random.seed(0)  # noqa: NPY002
        batches.append(source.sample(200, normaliser))
    return batches


def cells(observations):
    observations = observations["cell"] if isinstance(observations, dict) else observations
    return observations.numpy()[:, 0].round().astype(int)


def shaping_of(batch, potentials, discounts=GAMMA):
    before, after = cells(batch.observations), cells(batch.next_observations)
    assert np.ptp(potentials) > 0
    return discounts * np.where(after == LENGTH, 0, potentials[after]) - potentials[before]


def potentials_of(buffer, view="box"):
    return np.array([buffer.table.potential(VIEWS[view][1](cell)) for cell in range(LENGTH + 1)])


def edges_of(run):
    graph = run.graph()
    ends = graph.nodes[graph.tails, 0], graph.actions, graph.nodes[graph.heads, 0], graph.terminated
    return dict(zip(map(tuple, np.transpose(ends).tolist()), graph.counts, strict=True))


def test_the_run_gets_what_happened_across_copies_time_limits_and_calls_of_learn(shared):
    env = vector(3, view="discrete")
    model = learner(env).learn(150).learn(150)
    model.replay_buffer.flush()
    run, steps = model.replay_buffer.run, [step for copy in env.envs for step in copy.steps]
    assert edges_of(run) == {step: steps.count(step) for step in steps}
    assert run.graph().starts.sum() == sum(copy.starts for copy in env.envs)
    assert run.status().goals == sum(step[-1] for step in steps) > 0


@pytest.mark.parametrize("view", ["box", "discrete", "dict"])
def test_old_transitions_are_shaped_by_the_latest_table_and_stored_raw(shared, view):
    model = learner(vector(2, view=view)).learn(100)
    buffer, first = model.replay_buffer, model.replay_buffer.table
    model.learn(300, reset_num_timesteps=False)
    assert buffer.full
    assert buffer.table.version > first.version
    assert set(buffer.rewards.ravel()) == {0, 1}
    shaped, _, raw = both(buffer, DictReplayBuffer if view == "dict" else ReplayBuffer)
    assert buffer.timeouts.any()
    assert raw.dones.any()
    expected = shaping_of(raw, potentials_of(buffer, view))
    assert (shaped.rewards - raw.rewards)[:, 0].numpy() == pytest.approx(expected, abs=1e-6)
    assert shaped.rewards.dtype == torch.float32


def test_n_step_returns_sum_the_shaped_steps(shared):
    buffer = learner(vector(2), n_steps=3, scale=2).learn(250).replay_buffer
    shaped, _, raw = both(buffer, NStepReplayBuffer)
    discounts = raw.discounts[:, 0].numpy()
    assert np.unique(discounts) == pytest.approx(GAMMA ** np.array([3, 2, 1]))
    expected = 2 * shaping_of(raw, potentials_of(buffer), discounts)
    assert (shaped.rewards - raw.rewards)[:, 0].numpy() == pytest.approx(expected, abs=1e-6)


def test_sac_trains_and_its_actions_are_recorded_in_the_tasks_units(shared):
    env = vector(action_space=spaces.Box(10, 20, (1,)))
    model = learner(env, SAC)
    model.learning_starts = 90
    buffer = model.learn(100).replay_buffer
    buffer.flush()
    recorded = np.ravel(buffer.run.routes().actions)
    taken = np.array([step[1] for step in env.envs[0].steps])
    assert len(recorded) >= LENGTH
    assert np.abs(recorded[:, None] - taken).min(axis=1).max() < 1e-5


def test_under_vec_normalize_the_potential_is_of_raw_observations_in_scaled_units(shared):
    env = VecNormalize(vector(2, pay=50.0), gamma=GAMMA, clip_reward=1e9)
    buffer = learner(env).learn(300).replay_buffer
    env.clip_obs = 0.5
    shaped, normal, raw = both(buffer, ReplayBuffer, env)
    assert buffer.run.status().profile.scale == 50
    assert torch.equal(shaped.observations, normal.observations)
    assert torch.equal(shaped.next_observations, normal.next_observations)
    expected = shaping_of(raw, potentials_of(buffer)) / np.sqrt(env.ret_rms.var)
    assert (shaped.rewards - normal.rewards)[:, 0].numpy() == pytest.approx(expected, abs=1e-3)


def test_before_any_reward_vec_normalize_does_not_blow_the_shaping_up(shared):
    env = VecNormalize(vector(pay=0.0))
    buffer = learner(env, profile={"scale": 1}).learn(100).replay_buffer
    assert env.ret_rms.var < 1e-5
    assert 0 < buffer.sample(100, env).rewards.abs().max() <= 2 * env.clip_reward


def test_observe_chooses_what_the_graph_sees(shared):
    buffer = learner(vector(view="dict"), observe=lambda o: o["cell"]).learn(200).replay_buffer
    shaped, _, raw = both(buffer, DictReplayBuffer)
    assert buffer.run.nodes == "exact"
    expected = shaping_of(raw, potentials_of(buffer, "discrete"))
    assert (shaped.rewards - raw.rewards)[:, 0].numpy() == pytest.approx(expected, abs=1e-6)


def test_an_observation_beyond_its_bounds_is_valued_as_it_was_recorded(shared):
    buffer = learner(vector(view="beyond")).learn(200).replay_buffer
    shaped, _, raw = both(buffer, ReplayBuffer)
    expected = shaping_of(raw, buffer.table.potential(np.minimum(np.arange(6), 2)[:, None]))
    assert (shaped.rewards - raw.rewards)[:, 0].numpy() == pytest.approx(expected, abs=1e-6)


def test_a_time_limit_is_no_termination_even_where_the_learner_takes_it_for_one(shared):
    env = vector(view="discrete")
    buffer = learner(env, memory=True, handle_timeout_termination=False).learn(200).replay_buffer
    buffer.flush()
    assert set(edges_of(buffer.run)) == set(env.envs[0].steps)
    shaped, _, raw = both(buffer, ReplayBuffer)
    last = raw.dones[:, 0] == 1
    expected = -potentials_of(buffer, "discrete")[cells(raw.observations)[last]]
    assert (shaped.rewards - raw.rewards)[last, 0].numpy() == pytest.approx(expected, abs=1e-6)


def test_a_loaded_buffer_goes_on_with_its_run_on_a_shared_server(shared, client, tmp_path):
    model = learner(vector(), n_steps=2).learn(100)
    model.replay_buffer.flush()
    model.save(tmp_path / "model")
    model.save_replay_buffer(tmp_path / "buffer")
    runs = len(client.list_runs())
    loaded = DQN.load(tmp_path / "model", vector())
    loaded.load_replay_buffer(tmp_path / "buffer")
    buffer = loaded.learn(100, reset_num_timesteps=False).replay_buffer
    buffer.flush()
    assert isinstance(buffer, NStepReplayBuffer)
    assert (buffer.run.id, buffer.run.status().transitions) == (model.replay_buffer.run.id, 200)
    assert len(client.list_runs()) == runs


def test_a_buffer_outlives_its_private_server_and_refills_a_new_run(server, monkeypatch):
    first, second = vector(2, view="discrete"), vector(2, view="discrete")
    model = learner(first).learn(400)
    saved, run = pickle.dumps(model.replay_buffer), model.replay_buffer.run
    rewards = both(model.replay_buffer, ReplayBuffer)[0].rewards
    monkeypatch.setenv("DAVF_ADDRESS", server.address)  # It saves starting another.
    loaded = learner(second)
    loaded.replay_buffer = buffer = pickle.loads(saved)
    assert torch.equal(both(buffer, ReplayBuffer)[0].rewards, rewards)
    loaded.learn(8)
    del model
    gc.collect()
    assert not run.client.healthy()
    loaded.learn(200, reset_num_timesteps=False)
    buffer.flush()
    steps = [step for copy in first.envs + second.envs for step in copy.steps[-150:]]
    assert edges_of(buffer.run) == {step: steps.count(step) for step in steps}
    assert buffer.table.info.run_id == buffer.run.id != run.id


def test_a_name_resumes_its_run_with_its_discount_and_records_nothing_twice(shared, name):
    first = learner(vector(), name=name, group="shaped", config={"lr": 0.1}).learn(200)
    first.replay_buffer.close()
    buffer = learner(vector(), name=name, gamma=None).learn(20).replay_buffer
    shaped, _, raw = both(buffer, ReplayBuffer)
    expected = shaping_of(raw, potentials_of(buffer))
    assert (shaped.rewards - raw.rewards)[:, 0].numpy() == pytest.approx(expected, abs=1e-6)
    buffer.flush()
    first.replay_buffer = pickle.loads(pickle.dumps(first.replay_buffer))
    first.learn(20).replay_buffer.flush()
    run = buffer.run
    assert (run.status().transitions, run.group, run.config) == (240, "shaped", {"lr": 0.1})


def test_a_frozen_table_needs_no_server(shared):
    table = learner(vector()).learn(200).replay_buffer.table
    buffer = learner(vector(), table=table, frozen=True, gamma=None).learn(200).replay_buffer
    shaped, _, raw = both(buffer, ReplayBuffer)
    assert (buffer.run, buffer.table) == (None, table)
    expected = shaping_of(raw, potentials_of(buffer))
    assert (shaped.rewards - raw.rewards)[:, 0].numpy() == pytest.approx(expected, abs=1e-6)


def test_a_buffer_that_thaws_in_an_episode_gives_its_run_every_step(shared):
    model = learner(vector(), frozen=True).learn(4)
    model.replay_buffer.frozen = False
    buffer = model.learn(40, reset_num_timesteps=False).replay_buffer
    buffer.flush()
    assert buffer.run.status().transitions == 44


def test_training_goes_on_with_the_last_table_when_the_run_is_lost(shared, caplog):
    model = learner(vector()).learn(100)
    table = model.replay_buffer.table
    model.replay_buffer.run.delete()
    with caplog.at_level(logging.WARNING, "davf"):
        model.learn(100)
    assert model.replay_buffer.table is table
    assert caplog.text.count("training goes on with the last table") == 1
    model.replay_buffer.close()


@pytest.mark.parametrize(
    ("view", "settings", "complaint"),
    [
        ("box", {"n_steps": 0}, "n_steps must be"),
        ("dict", {"n_steps": 3}, "no n-step returns for Dict"),
        ("box", {"gamma": 1}, "gamma must be"),
        ("box", {"scale": -1}, "scale must be"),
        ("box", {"metod": "gcn"}, "metod"),
    ],
)
def test_a_wrong_argument_raises_at_once(view, settings, complaint):
    with pytest.raises(davf.InvalidInput, match=complaint):
        learner(vector(view=view), **settings)


@pytest.mark.parametrize(("pay", "worth"), [(-0.1, 1.0), (0.0, None)])
def test_novelty_is_worth_what_effort_costs_for_ever(shared, pay, worth):
    class Effort(Corridor):
        """Has no goal. One step in three costs `pay`, and the others a hundredth of that."""

        def step(self, action):
            seen, _, _, cut, info = super().step(action if self.cell < LENGTH - 1 else 0)
            return seen, pay if len(self.steps) % 3 == 0 else pay / 100, False, cut, info

    buffer = learner(DummyVecEnv([Effort]), profile={"density": 0}).learn(300).replay_buffer
    table, (shaped, _, raw) = buffer.table, both(buffer, ReplayBuffer)
    assert table.info.signal == "novelty"
    potentials, lowest = potentials_of(buffer), table.node_potentials.min()
    if worth:
        assert table.default_potential - lowest < worth / 10
        potentials = lowest + worth * (potentials - lowest) / (table.default_potential - lowest)
    expected = shaping_of(raw, potentials)
    assert (shaped.rewards - raw.rewards)[:, 0].numpy() == pytest.approx(expected, abs=1e-6)

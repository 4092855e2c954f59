"""The quick part of the `generated` experiment."""

import numpy as np
import pytest

from davf_agents.experiment.plan import Trial
from davf_agents.generated.experiments import play
from davf_agents.generated.generator import AXES, draw
from davf_agents.generated.report import write_kinds
from davf_agents.generated.task import TaskEnv
from davf_agents.runs import Runs

TASKS = range(2000, 2024)


def test_the_quick_tasks_have_every_kind():
    for axis, kinds in AXES.items():
        assert {draw(number).traits[axis] for number in TASKS} == set(kinds)


@pytest.mark.parametrize("number", TASKS[:6])
def test_a_policys_exact_return_is_what_playing_it_gives(number):
    task, rng = draw(number), np.random.default_rng(0)
    env, returns = TaskEnv(task), np.zeros(300)
    for episode in range(len(returns)):
        env.reset(seed=episode)
        for step in range(task.horizon):
            seen, reward, terminated, *_ = env.step(rng.choice(4, p=task.best_policy[env.cell]))
            assert seen in env.observation_space
            returns[episode] += task.gamma**step * reward
            if terminated:
                break
    expected = task.expect(task.best_policy, task.pay)[0]
    error = (4 * returns.std() + 0.1 * task.scale) / len(returns) ** 0.5  # Rare falls go unseen.
    assert returns.mean() == pytest.approx(expected, abs=error)


@pytest.mark.parametrize("learner", ["q-learning", "actor-critic"])
def test_the_wrapper_does_no_harm_and_some_good(client, name, tmp_path, learner):
    trials = [Trial(learner, arm, number) for arm in ("plain", "davf") for number in TASKS]
    results = {t: play(9000, 9000, t, Runs(client, f"{name}-{t.seed}")) for t in trials}
    plain, shaped = np.reshape([r.details["final"] for r in results.values()], (2, -1))
    assert shaped.mean() > plain.mean() + 0.1
    for axis, kinds in AXES.items():
        for kind in kinds:
            chosen = [draw(number).traits[axis] == kind for number in TASKS]
            # One task in a few may go either way by luck.
            assert (shaped - plain)[chosen].sum() > -0.5, kind
    write_kinds(results, tmp_path)
    assert f"{plain.mean():.2f} → {shaped.mean():.2f}" in (tmp_path / "kinds.md").read_text()


@pytest.mark.parametrize("learner", ["ppo", "dqn"])
def test_the_deep_learners_can_be_judged(client, name, learner):
    outcome = play(1024, 1024, Trial(learner, "davf", 2000), Runs(client, name))
    assert 0 <= outcome.details["final"] <= 1

import numpy as np

from davf_agents.experiment.plan import Trial
from davf_agents.replay.exams import Exams
from davf_agents.replay.experiments import TASKS, play
from davf_agents.replay.goals import GoalRooms
from davf_agents.runs import Runs


def test_the_rooms_pay_what_they_would_be_relabelled_with():
    env, random, ends = GoalRooms(size=5, limit=4), np.random.default_rng(0), set()
    env.reset(seed=0)
    for action in random.integers(4, size=300):
        seen, reward, *ended, info = env.step(action)
        assert reward == env.compute_reward(seen["achieved_goal"], seen["desired_goal"], info)
        assert ended[0] == (reward == 0)
        if any(ended):
            ends.add(tuple(ended))
            env.reset()
    assert ends == {(True, False), (False, True)}


def test_a_trial_that_never_passes_fails_with_the_tasks_own_returns(client, name):
    runs = Runs(client, name)
    outcome = play(Trial("MountainCar-v0", "shaped budget=1000", 0), runs)
    assert (outcome.score, outcome.details["curve"]) == (None, [-200])
    assert runs.created[0].status().transitions >= 1000


def test_training_stops_at_the_first_exam_that_is_passed():
    task = TASKS["MountainCar-v0"]
    exams = Exams(task.make, target=-200, linger=0)
    model = task.learner(task.make(), 0).learn(task.steps, exams)
    assert exams.passed_at == model.num_timesteps == 1000

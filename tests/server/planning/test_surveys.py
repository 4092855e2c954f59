"""A goal environment's routes keep their landmarks from one rollout to the next."""

import numpy as np
from gymnasium import spaces

from davf.layout import Layout
from davf.records import RewardProfile
from davf_server import pipeline
from davf_server.experience.steps import Steps
from davf_server.experience.trail import Recent
from davf_server.jobs.task import RoutesTask
from davf_server.runs.spec import Spec
from tests.server.experience.episodes import episode

PLANE = spaces.Box(-99, 99, (2,))
SEEN = spaces.Dict(achieved_goal=PLANE, desired_goal=PLANE, observation=PLANE)
SPEC = Spec(Layout.of(SEEN), Layout.of(spaces.Discrete(4)), 0.99, "landmarks", 0, 50_000, {})
MOVES = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)]) * 0.3


def walk(number, corner=0):
    random = np.random.default_rng(number)
    actions, places = random.integers(4, size=100), [random.uniform(0, 4, 2)]
    for action in actions:
        places.append(np.clip(places[-1] + MOVES[action], 0, 4))
    places = corner + np.float32(places)
    steps = episode(np.hstack([places, 0 * places, places]), np.zeros(100), number)
    steps.actions[:] = actions
    return steps


def plan(episodes, survey=None):
    steps = Steps.concatenate(episodes)
    trail = Recent(steps, steps.episodes, steps.episodes[:0])
    task = RoutesTask(SPEC, trail, RewardProfile(), len(steps.rewards), survey)
    return pipeline.routes(task, None)


def test_landmarks_serve_until_much_is_new_or_a_step_is_on_new_ground():
    episodes = [walk(number) for number in range(60)]
    _, survey = plan(episodes[:40])
    routes, kept = plan(episodes[:42], survey)
    assert kept is survey
    to_go = routes.observations["desired_goal"] - routes.observations["achieved_goal"]
    assert np.mean((to_go * MOVES[routes.actions]).sum(axis=1) > 0) > 0.9
    assert plan(episodes, survey)[1].transitions == 6000
    assert plan([*episodes[:40], walk(40, corner=9)], survey)[1].nodes.max() > 9

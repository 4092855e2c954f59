"""A tiny task whose every transition can be checked."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Corridor(gym.Env):
    """Step left or right from 0. Reaching `length` pays `prize`; other steps pay `wage`."""

    def __init__(self, length=4, limit=40, prize=1.0, wage=0.0, floats=True):
        self.length, self.limit, self.prize, self.wage = length, limit, prize, wage
        self.floats = floats
        self.action_space = spaces.Discrete(2)
        self.observation_space = (
            spaces.Box(0, length, (1,)) if floats else spaces.Discrete(length + 1)
        )

    def observe(self):
        return np.array([self.place], np.float32) if self.floats else self.place

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.place = max(0, self.place + 2 * int(action) - 1)
        self.steps += 1
        arrived = self.place == self.length
        reward = self.prize if arrived else self.wage
        return self.observe(), reward, arrived, self.steps == self.limit and not arrived, {}


def play(env, episodes, seed=0):
    """Act at random, and return each episode's observations, rewards, raw rewards and ending."""
    env.action_space.seed(seed)
    played = []
    for number in range(episodes):
        observations, rewards, raws = [env.reset(seed=seed + number)[0]], [], []
        terminated = truncated = False
        while not (terminated or truncated):
            observation, reward, terminated, truncated, info = env.step(env.action_space.sample())
            observations.append(observation)
            rewards.append(reward)
            raws.append(info.get("raw_reward"))
        played.append((observations, np.array(rewards), np.array(raws), terminated))
    return played


def create_run(client, name, env):
    return client.create_run(name, env.observation_space, env.action_space)

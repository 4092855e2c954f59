"""PPO with routes on MiniGrid, in one file. It uses only davf's client, and no wrapper.

python examples/follow_routes.py [ENV_ID [STEPS]]
"""

import sys
from collections import deque

import gymnasium as gym
import numpy as np
import torch
from minigrid.wrappers import ImgObsWrapper
from torch import nn
from torch.distributions import Categorical

import davf

ENVS, ROLLOUT, BATCH, EPOCHS, GAMMA, LAMBDA = 16, 128, 256, 4, 0.99, 0.95


class Agent(nn.Module):
    def __init__(self, actions: int) -> None:
        super().__init__()
        self.shared = nn.Sequential(nn.Linear(7 * 7 * 20, 128), nn.ReLU())
        self.actor = nn.Sequential(nn.Linear(128, 64), nn.Tanh(), nn.Linear(64, actions))
        self.critic = nn.Sequential(nn.Linear(128, 64), nn.Tanh(), nn.Linear(64, 1))

    def forward(self, views: np.ndarray) -> tuple[Categorical, torch.Tensor]:
        codes = torch.tensor(views).long() + torch.tensor([0, 11, 17])  # Kind, colour and state.
        hidden = self.shared(torch.zeros(len(views), 7, 7, 20).scatter_(3, codes, 1.0).flatten(1))
        return Categorical(logits=self.actor(hidden)), self.critic(hidden)[:, 0]


def descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 0.5)
    optimizer.step()


def main(env_id: str = "MiniGrid-DoorKey-8x8-v0", steps: str = "100000") -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    random, wins = np.random.default_rng(0), deque(maxlen=100)
    envs = [ImgObsWrapper(gym.make(env_id)) for _ in range(ENVS)]
    agent = Agent(envs[0].action_space.n)
    learning = torch.optim.Adam(agent.parameters(), 5e-4, eps=1e-5)
    imitating = torch.optim.Adam(agent.parameters(), 1.5e-3)
    view = np.stack([env.reset(seed=seed)[0] for seed, env in enumerate(envs)])

    with davf.connect() as client:
        name = f"routes-{np.random.default_rng().bytes(4).hex()}"
        run = client.create_run(name, envs[0].observation_space, envs[0].action_space, gamma=GAMMA)
        writers = [run.writer(linger=None) for _ in envs]
        for writer, first in zip(writers, view, strict=True):
            writer.reset(first)

        for played in range(ENVS * ROLLOUT, int(steps) + 1, ENVS * ROLLOUT):
            # Play, and record each step.
            views = np.zeros((ROLLOUT, *view.shape), view.dtype)
            actions, log_chances, rewards, going = torch.zeros(4, ROLLOUT, ENVS)
            values = torch.zeros(ROLLOUT + 1, ENVS)
            with torch.no_grad():
                for t in range(ROLLOUT):
                    views[t] = view
                    policy, values[t] = agent(view)
                    actions[t] = policy.sample()
                    log_chances[t] = policy.log_prob(actions[t])
                    for i, action in enumerate(actions[t].int().tolist()):
                        view[i], reward, terminated, truncated, _ = envs[i].step(action)
                        writers[i].step(action, reward, view[i], terminated, truncated)
                        rewards[t, i], going[t, i] = reward, not (terminated or truncated)
                        if truncated and not terminated:
                            rewards[t, i] += GAMMA * agent(view[[i]])[1][0]
                        if terminated or truncated:
                            wins.append(reward > 0)
                            view[i] = envs[i].reset()[0]
                            writers[i].reset(view[i])
                values[-1] = agent(view)[1]

            # PPO's update.
            advantages = torch.zeros(ROLLOUT + 1, ENVS)
            for t in reversed(range(ROLLOUT)):
                ahead = values[t + 1] + LAMBDA * advantages[t + 1]
                advantages[t] = rewards[t] + GAMMA * going[t] * ahead - values[t]
            for _ in range(EPOCHS):
                for batch in random.permutation(ENVS * ROLLOUT).reshape(-1, BATCH):
                    at = np.divmod(batch, ENVS)
                    policy, value = agent(views[at])
                    ratio = (policy.log_prob(actions[at]) - log_chances[at]).exp()
                    gain = (advantages[at] - advantages[at].mean()) / (advantages[at].std() + 1e-8)
                    clipped = torch.min(ratio * gain, ratio.clamp(0.8, 1.2) * gain)
                    error = (value - values[at] - advantages[at]).square()
                    descend(learning, (error / 2 - clipped - 0.01 * policy.entropy()).mean())

            # Imitate the routes, less and less as the agent catches up with them.
            for writer in writers:
                writer.flush()
            routes = run.routes()
            for _ in range(round(20 * routes.lead)):
                seen, taken = routes.sample(BATCH, random)
                descend(imitating, -agent(seen)[0].log_prob(torch.tensor(taken)).mean())

            print(f"{played:,} steps: {sum(wins)} of the last {len(wins)} episodes succeeded")
            if sum(wins) >= 90:
                break


if __name__ == "__main__":
    main(*sys.argv[1:])

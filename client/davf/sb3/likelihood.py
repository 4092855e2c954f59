"""How likely a policy is to make the environment see some actions."""

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import PyTorchObs

from davf.arrays import AnyArray


def log_likelihood(
    policy: ActorCriticPolicy, inputs: PyTorchObs, actions: AnyArray
) -> torch.Tensor:
    """Return a number for each action, whose gradient moves the policy towards it.

    A Gaussian policy's draws are clipped, so an action on a bound stands for all the draws beyond
    it. Were it taken at its word, a policy that imitated itself would shrink to the middle.
    The width is left to the learner: a few routes can be learnt by heart, which would take it to 0.
    """
    space, choices = policy.action_space, policy.get_distribution(inputs)

    def tensor(array: AnyArray) -> torch.Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=policy.device)

    if not isinstance(space, spaces.Box):
        return choices.log_prob(tensor(actions))
    normal = choices.distribution
    assert isinstance(normal, torch.distributions.Normal)
    mean, width = normal.mean, normal.stddev.detach()
    if policy.squash_output:
        wanted = tensor(policy.scale_action(actions)).reshape(mean.shape)
        return -((mean.tanh() - wanted) / width).square().sum(1) / 2
    taken = tensor(actions).reshape(mean.shape)
    side = (taken >= tensor(space.high.ravel())).float() - (
        taken <= tensor(space.low.ravel())
    ).float()
    gaps = (mean - taken) / width
    return torch.where(side == 0, -gaps.square() / 2, torch.special.log_ndtr(side * gaps)).sum(1)

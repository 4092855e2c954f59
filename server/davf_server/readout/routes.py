"""Chooses the routes that a policy should imitate, and says how hard."""

from itertools import islice

import numpy as np

from davf.arrays import Bools, Floats, Ints
from davf.layout import Layout
from davf.records import RewardProfile
from davf.routes import Routes
from davf_server.abstraction.legs import Leg, Legs
from davf_server.experience.steps import Steps

_STEPS, _EXPLORING_STEPS = 8192, 2048  # Routes are added until they hold so many.
LATEST_LEGS = 128  # So many of the latest show how well the learner does.
_WIDEST = 0.25  # The share of those whose exploring is imitated,
_EXPLORING = 0.5  # with this weight beside a route to a goal,
_TWIG = 1 / 32  # leaving out steps that open up less than this share of what they saw.
# An action that has never been of use may be the next one needed, so no action may die out.
# Among floats a policy's width sees to that, and random ones would only drag its mean.
DOUBT, _DOUBT_OF_EXPLORING = 0.05, 0.3
FULL_LEAD = 1 / 3  # Routes lead fully if the learner earns this much less than they do.
_PATIENCE = 1_000_000  # With no goal after so many steps, the lead is halved.

_Route = tuple[Ints, Floats]
"""Steps of the trail, and their weights."""


def choose_routes(
    legs: Legs,
    layouts: tuple[Layout, Layout],
    profile: RewardProfile,
    gamma: float,
    transitions: int,
) -> Routes:
    """Return the latest routes to goals that beat the learner's returns, then the widest others."""
    judge = _Judge(legs, profile, gamma)
    latest = list(islice((leg for leg in legs if leg.latest), LATEST_LEGS))
    decided = [leg for leg in latest if leg.decided]
    usual = float(np.mean([judge.earned(leg) for leg in decided] or [0.0]))

    ways, prizes, worths, room = [], [], [], _STEPS
    for leg in islice((leg for leg in legs if leg.reached), _STEPS // 16):
        way, prize = legs.to_goal(leg), judge.prize(leg)
        prizes.append(prize * judge.survival[way].prod())
        worths.append(judge.worth(way, prize))
        ways.append(way[~judge.flukes[way]])
        if (room := room - len(way)) <= 0:
            break
    # A route is judged by its prize. Its length counts for little: a long one may be a hard level.
    gains = np.maximum(np.array(prizes) - usual, 0)
    merits = np.sqrt(gains * gamma ** np.array([len(way) for way in ways]))
    if merits.any():
        # One large prize shows what can be had, however many small ones there are.
        ideal = np.average(worths, weights=np.square(gains / gains.max()))
        lead = np.clip((ideal - usual) / (FULL_LEAD * abs(ideal) + 1e-300), 0, 1)
        weights = merits / merits[merits > 0].mean()
    else:
        lead = 0.0 if ways else 1 / (1 + (transitions / _PATIENCE) ** 2)
        weights = np.ones(len(ways))
    chosen = [(w, np.full(len(w), weight)) for w, weight in zip(ways, weights, strict=True)]
    reaching = len(chosen)

    trees, room = [legs.outwards(leg) for leg in latest if not leg.reached], _EXPLORING_STEPS
    trees.sort(key=lambda tree: -len(tree[0]))
    for tree, beyond in trees[: int(np.ceil(_WIDEST * len(latest)))]:
        shares = beyond / (len(tree) + 1) * judge.survival[tree]
        taught = (shares > _TWIG) & ~judge.flukes[tree]
        chosen.append((tree[taught], _EXPLORING * shares[taught]))
        if (room := room - int(taught.sum())) <= 0:
            break
    # A route that cannot be shortened is an episode that the learner has learnt from already.
    lead *= (1 - profile.density) * (not legs.hides_progress)
    return _join(legs.steps, layouts, chosen, reaching, float(lead))


def _join(
    trail: Steps, layouts: tuple[Layout, Layout], chosen: list[_Route], reaching: int, lead: float
) -> Routes:
    """Gather some routes, of which the first `reaching` reach a goal."""
    steps, weights = map(np.concatenate, zip((np.empty(0, int), []), *chosen, strict=True))
    numbers = np.repeat(np.arange(len(chosen)), [len(way) for way, _ in chosen])
    steps, numbers, weights = (column[weights > 0] for column in (steps, numbers, weights))
    actions, reached = trail.actions[steps], numbers < reaching
    return Routes(
        layouts,
        observation_rows=trail.observations[trail.tails[steps]],
        action_rows=layouts[1].from_index(actions) if actions.ndim == 1 else actions,
        weights=weights / weights.sum(),
        doubts=lead * layouts[1].whole * np.where(reached, DOUBT, _DOUBT_OF_EXPLORING),
        routes=np.unique(numbers, return_inverse=True)[1].astype(np.int32),
        reached=reached,
        lead=lead if len(steps) else 0.0,
    )


class _Judge:
    """Values legs and routes by what they pay beyond going on as usual for ever.

    A route is made of tries that went well, so it is charged for all the tries of the same
    observation and action in the latest episodes: those that went nowhere, and those that killed.
    """

    def __init__(self, legs: Legs, profile: RewardProfile, gamma: float) -> None:
        steps, self._gamma, self._profile = legs.steps, gamma, profile
        self._surplus = steps.rewards - profile.step_reward * (
            1 + steps.terminal * gamma / (1 - gamma)
        )
        # A gain that lasts, as where an agent may stay at the goal, is all one prize.
        lasting = (steps.rewards > profile.goal_above) & ~steps.goals
        lasting[steps.offsets] = False
        self._prize_stops = np.append(np.flatnonzero(~lasting), len(lasting))

        def count(kinds: Ints, chosen: Bools) -> Floats:
            return np.bincount(kinds, chosen & legs.latest)[kinds].astype(np.float64)

        dying = steps.terminal & ~steps.goals
        moved, same = count(legs.tries, legs.moves), count(legs.outcomes, legs.moves)
        self._delays = 1 + count(legs.tries, ~legs.moves) / np.maximum(moved, 1) * legs.moves
        self.survival = 1 - count(legs.tries, dying) / np.maximum(moved, 1)
        likeliest = np.zeros(len(same))
        np.maximum.at(likeliest, legs.tries, same)
        rival = likeliest[legs.tries]  # It must have most of the tries, and by more than chance.
        self.flukes = legs.moves & (2 * rival > moved) & (rival - same > 2 * np.sqrt(moved))
        """[T] The steps whose action usually leads somewhere else. They teach nothing."""

    def prize(self, leg: Leg) -> float:
        """Return what a leg's goal paid."""
        stop = self._prize_stops[np.searchsorted(self._prize_stops, leg.stop)]
        paid = self._discounted(self._surplus[leg.stop - 1 : stop])
        return paid if paid > 0 or not self._profile.reported else self._profile.scale or 1.0

    def earned(self, leg: Leg) -> float:
        """Return what a leg earned as it was played."""
        paid = self._surplus[leg.start : leg.stop]
        return self._discounted(np.append(paid[:-1], self.prize(leg)) if leg.reached else paid)

    def worth(self, way: Ints, prize: float) -> float:
        """Return what following a way to its goal would earn."""
        chances = np.cumprod(self.survival[way] * self._gamma ** self._delays[way]) / self._gamma
        return float(chances @ np.append(self._surplus[way[:-1]], prize))

    def _discounted(self, rewards: Floats) -> float:
        return float(rewards @ self._gamma ** np.arange(len(rewards)))

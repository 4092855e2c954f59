"""The measure of the tabular experiments."""

from collections.abc import Iterable

from davf_agents.tabular.players import Episode

WINDOW = 10
SLACK = 1.5


def allowance(budget: int, optimum: float) -> int:
    """Return how many steps an agent needs in order to show that it converged within a budget."""
    return budget + int(WINDOW * SLACK * optimum) + 1


def converge(
    episodes: Iterable[Episode], optimum: float, budget: int
) -> tuple[int | None, list[int]]:
    """Return the steps to converge, or None if that is over budget, and each episode's length.

    They are the steps before the first 10 episodes in a row that all reach the goal, with a mean
    length within 1.5 times the optimum.
    """
    lengths: list[int] = []
    total = streak = 0
    for steps, succeeded in episodes:
        lengths.append(steps)
        total += steps
        streak = streak + 1 if succeeded else 0
        if total >= allowance(budget, optimum):
            break
        recent = sum(lengths[-WINDOW:])
        if streak >= WINDOW and recent <= WINDOW * SLACK * optimum and total - recent <= budget:
            return total - recent, lengths
    return None, lengths

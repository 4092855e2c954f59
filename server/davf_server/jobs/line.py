"""Decides whose turn it is, so that short work never waits for long work to end.

Nobody can be sure beforehand which work is short. So the first in line hold the places for as
long as they need, and each of the rest may try one place more. A trial gives way to work that is
expected to take half the time that it has already had, and starts again at the front of the line.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import cycle
from operator import attrgetter

TRIAL_SECONDS = 2.0
"""The least that a trial gets."""


@dataclass(eq=False)
class Ticket:
    """One piece of work's place in the line."""

    size: int
    expected_seconds: float
    tried: bool = False
    admitted: asyncio.Event = field(default_factory=asyncio.Event)
    seconds_run: float = 0.0
    give_way: Callable[[], None] = lambda: None


class Line:
    """First come, first served, with one place more for trials."""

    def __init__(self, places: int) -> None:
        self._places = places
        self._tickets: list[Ticket] = []
        self._trying: Ticket | None = None
        # Either order alone would let a crowd of long work keep some short work from its trial.
        self._by_size = cycle([False, True])

    @contextmanager
    def joined(self, size: int, expected_seconds: float) -> Iterator[Ticket]:
        """Stand in line for the length of the block."""
        self._tickets.append(ticket := Ticket(size, expected_seconds))
        try:
            self._admit()
            yield ticket
        finally:
            self._tickets.remove(ticket)
            self._admit()

    def has_run(self, ticket: Ticket, seconds: float, give_way: Callable[[], None]) -> None:
        """Note how long some work has run, and how to stop it."""
        ticket.seconds_run, ticket.give_way = seconds, give_way
        self._admit()

    def _admit(self) -> None:
        for ticket in self._tickets[: self._places]:
            ticket.admitted.set()
        behind = self._tickets[self._places :]
        trying = self._trying if self._trying in behind else None
        newest_first = [
            ticket
            for ticket in reversed(behind)
            if not ticket.tried and (not trying or 2 * ticket.expected_seconds < trying.seconds_run)
        ]
        if not newest_first:
            return
        if trying:
            trying.admitted.clear()
            trying.give_way()
        smallest = min(newest_first, key=attrgetter("size"))
        self._trying = smallest if next(self._by_size) else newest_first[0]
        self._trying.tried = True
        self._trying.admitted.set()

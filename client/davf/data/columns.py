"""Finds which of a table's columns hold which part of a transition."""

import re
import reprlib
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from davf.errors import InvalidInput

Renames: TypeAlias = Mapping[str, Sequence[str]]
"""For some roles, the names that a log uses. One name also stands for `name_0`, `name_1`, …"""

_USUAL_NAMES = {
    "episode": ("episode", "episodes", "episode_id"),
    "obs": ("obs", "observation", "observations"),
    "action": ("action", "actions"),
    "reward": ("reward", "rewards"),
    "next_obs": ("next_obs", "next_observation", "next_observations"),
    "terminated": ("terminated", "terminations", "terminals"),
    "truncated": ("truncated", "truncations", "timeouts"),
}
ROLES = tuple(_USUAL_NAMES)
VECTORS = ("obs", "action", "next_obs")
"""The roles that may take several columns."""
_OPTIONAL = ("episode", "truncated")


class Columns:
    """A header, and the positions in it that each role takes."""

    def __init__(self, names: Sequence[str], renames: Renames) -> None:
        self.names = [name.strip() for name in names]
        self._renames = {
            role: [given] if isinstance(given, str) else given for role, given in renames.items()
        }
        self._plain = [_plain(name) for name in names]
        self.roles = {role: found for role in ROLES if (found := self._find(role))}

    @property
    def used(self) -> list[int]:
        """The positions that some role takes."""
        return sorted({position for found in self.roles.values() for position in found})

    @property
    def ignored(self) -> list[str]:
        """The names that no role takes."""
        used = set(self.used)
        return [name for position, name in enumerate(self.names) if name and position not in used]

    @property
    def missing(self) -> list[str]:
        """The roles that a log must have, and this one has not."""
        return [role for role in ROLES if role not in self.roles and role not in _OPTIONAL]

    def check(self) -> None:
        """Raise unless the header leaves no doubt about any role."""
        for role in self._renames.keys() - set(ROLES):
            raise InvalidInput(f"--column maps one of {', '.join(ROLES)}; got {role!r}")
        for role, names in self._renames.items():
            for name in names:
                if not self._named(name, role):
                    raise InvalidInput(f"there is no column {name!r} among {self._listed()}")
        if missing := self.missing:
            raise InvalidInput(
                f"there is no column for {', '.join(missing)} among {self._listed()}; "
                f"map the log's own names, as in --column {missing[0]}=NAME"
            )
        for role in self.roles:
            self._check_role(role)

    def _check_role(self, role: str) -> None:
        found = self.roles[role]
        plain = [self._plain[position] for position in found]
        if len(found) == 1 and not plain[0][-1:].isdigit():
            return
        if len(given := self._renames.get(role, ())) == len(found):
            clear = role in VECTORS or len(given) == 1
        else:
            stem = plain[0].rstrip("0123456789")
            numbers = [name.removeprefix(stem).lstrip("0") or "0" for name in plain]
            counted = [[str(n + first) for n in range(len(found))] for first in (0, 1)]
            clear = stem not in plain and numbers in counted and len(given) < 2
        if not clear:
            raise InvalidInput(
                f"{role} cannot be read from {self._listed(found)}: a column is repeated or "
                f"missing. Rename them, or choose with --column {role}=NAME"
            )

    def _find(self, role: str) -> list[int]:
        if role in self._renames:
            return [place for name in self._renames[role] for place in self._named(name, role)]
        return next(filter(None, (self._named(name, role) for name in _USUAL_NAMES[role])), [])

    def _named(self, name: str, role: str) -> list[int]:
        """Return the columns of this name, and those that number it, in their numbers' order."""
        stem = _plain(name)
        numbered = role in VECTORS and len(self._renames.get(role, ())) < 2
        pattern = re.compile(re.escape(stem) + ("([0-9]{0,9})" if numbered else "()"))
        matches = enumerate(map(pattern.fullmatch, self._plain))
        found = [(int(match[1] or -1), position) for position, match in matches if match]
        if role in self._renames and stem in self._plain:
            found = [(number, position) for number, position in found if number < 0]
        return [position for _, position in sorted(found)]

    def _listed(self, positions: Sequence[int] | None = None) -> str:
        names = [self.names[position] for position in positions or range(len(self.names))]
        return ", ".join(map(reprlib.repr, names[:20])) + ", …" * (len(names) > 20)


def _plain(name: str) -> str:
    """Drop what people spell differently: `Next Obs[0]` is `next_obs_0`."""
    return re.sub(r"[\W_]", "", name.casefold()) or name.strip()

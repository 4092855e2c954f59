"""Finds which of a table's columns hold which part of a transition."""

import re
import reprlib
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from davf.errors import InvalidInput

Renames: TypeAlias = Mapping[str, Sequence[str]]
"""For some roles, the names that a log uses. One name also stands for `name_0`, `name_1`, ….

No names say that the log has no such column.
"""

_USUAL_NAMES = {
    "episode": ("episode", "episodes", "episode_id", "eps_id"),
    "obs": ("obs", "observation", "observations"),
    "action": ("action", "actions"),
    "reward": ("reward", "rewards"),
    "next_obs": ("next_obs", "next_observation", "next_observations", "new_obs"),
    "terminated": ("terminated", "terminations", "terminateds", "terminals"),
    "truncated": ("truncated", "truncations", "truncateds", "timeouts"),
    "done": ("done", "dones"),
    "mask": ("masks",),
    "valid": ("valids",),
}
ROLES = tuple(_USUAL_NAMES)
VECTORS = ("obs", "action", "next_obs")
"""The roles that may take several columns."""
FLAGS = ("terminated", "truncated", "done", "mask", "valid")
BUFFER_FLAGS = ("dones", "timeouts")
"""Stable-Baselines3's names."""
# A log may lack these roles, but a column with such a name suggests that it does not.
_LOOKALIKES = {
    "reward": re.compile(r"rew(ard|s?$)|^(r[0-9t]?|gains?|scores?|payoffs?|costs?)$"),
    "next_obs": re.compile(r"next(?!act)|^new(obs|state)|prime|tp1|^(obs|state|s|o)2$"),
    "truncated": re.compile(r"trunc|timeout|timelimit"),
}


class Columns:
    """A header, and the positions in it that each role takes."""

    def __init__(self, names: Sequence[str], renames: Renames) -> None:
        self.header = list(names)
        self.names = [name.strip() for name in names]
        self.renames = {
            role: [given] if isinstance(given, str) else given for role, given in renames.items()
        }
        self._plain = [_plain(name) for name in names]
        self.roles = {role: found for role in ROLES if (found := self._find(role))}
        mapped = {n for role in self.renames for n in self.roles.get(role, ())}
        endings = self._usual("terminated") + self._usual("done")
        self._cuts_only = "truncated" in self.renames and any(
            position in endings for position in self._find("truncated")
        )
        for role in set(FLAGS).difference(self.renames):
            if not mapped.isdisjoint(self.roles.get(role, ())):
                del self.roles[role]
        self.notes: list[str] = []
        """What the user should know of how the columns are read."""
        self._choose_flags()
        if "reward" not in self.roles:
            self.notes.append("it has no rewards, so each is 0")
        if "next_obs" not in self.roles:
            self.notes.append("it has no next_obs, so the obs of an episode's next row is taken")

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
        roles = self.roles.keys()
        told = bool(roles & {"terminated", "mask"}) or roles >= {"done", "truncated"}
        never = self._cuts_only or "terminated" in self.renames
        needed = ["obs", "action"] if told or never else ["obs", "action", "terminated"]
        return [role for role in needed if role not in roles]

    @property
    def is_replay_buffer(self) -> bool:
        """Whether the names are those of Stable-Baselines3's buffer."""
        return set(BUFFER_FLAGS) <= set(self._plain)

    @property
    def unsure(self) -> str | None:
        """The column of terminations, if its name leaves open whether it holds time limits."""
        if self.renames.keys() & {"terminated", "done"} or "mask" in self.roles:
            return None
        found = self.roles.get("terminated") or self.roles.get("done", [])
        names = (self.names[n] for n in found if self._plain[n] in ("terminals", "done", "dones"))
        return next(names, None)

    def check(self) -> None:
        """Raise unless the header leaves no doubt about any role."""
        for role in self.renames.keys() - set(ROLES):
            raise InvalidInput(f"--column maps one of {', '.join(ROLES)}; got {role!r}")
        for role, names in self.renames.items():
            for name in names:
                if not self._named(name, role):
                    raise InvalidInput(f"there is no column {name!r} among {self._listed()}")
        if self.missing == ["terminated"]:
            for position in self._usual("done") + self._usual("mask"):
                raise self._ambiguous(position)
        if missing := self.missing:
            raise InvalidInput(
                f"there is no column for {', '.join(missing)} among {self._listed()}; "
                f"map the log's own names, as in --column {missing[0]}=NAME"
            )
        settled = {*self.roles, *self.renames}
        if settled & {"valid", "done", "episode"} or "next_obs" in self.roles:
            settled.add("truncated")  # An unread cut then joins no two episodes by an edge.
        for role, lookalike in _LOOKALIKES.items():
            for name in () if role in settled else self.ignored:
                if lookalike.search(_plain(name)):
                    raise InvalidInput(
                        f"there is no column for {role} among {self._listed()}, unless it is "
                        f"{name!r}. Give --column {role}=NAME, or --column {role}= if there is none"
                    )
        if self.unsure and not self.roles.keys() & {"truncated", "done", "next_obs"}:
            raise self._ambiguous(self.roles["terminated"][0])
        for role in self.roles:
            self._check_role(role)

    def _choose_flags(self) -> None:
        """Keep the flags whose meaning the other columns settle. docs/data.md has the table."""
        roles, chosen = self.roles, {"terminated", "truncated", *self.renames}
        ending = self._plain[roles["terminated"][0]] if "terminated" in roles else None
        if ending in ("done", "dones") and "truncated" in roles:
            roles["done"] = roles.pop("terminated")  # However it is mapped, a cut is a cut.
        bare = ending == "terminals" and "terminated" not in self.renames
        if bare and "truncated" not in roles and ("mask" in roles or "reward" not in roles):
            roles["truncated"], self._cuts_only = roles.pop("terminated"), True
            chosen.add("mask")
            self.notes.append("terminals only part trajectories, as in OGBench")
            if "valid" in roles and "next_obs" not in roles:
                # Its compact form sets `terminals` on a trajectory's last two rows.
                chosen = chosen - {"truncated"} | {"valid"}
        elif "terminated" in self.renames and not self.renames["terminated"]:
            if "done" in roles:
                roles["truncated"] = roles.pop("done")  # Nothing terminates, so each end is a cut.
        elif "terminated" not in roles or not roles.keys() & {"truncated", "next_obs"}:
            chosen.add("done")
        self.roles = {role: roles[role] for role in roles if role in chosen or role not in FLAGS}

    def _ambiguous(self, position: int) -> InvalidInput:
        name = self.names[position]
        if position in self._usual("mask"):
            remedy = f"If a 0 there means that the task ended, give --column mask={name}"
        else:
            remedy = (
                f"Give --column terminated={name} if the task ended there, or "
                f"--column truncated={name} if the episodes were cut"
            )
        return InvalidInput(
            f"no column is known to mark time limits, so {name} may or may not include them. "
            f"{remedy}"
        )

    def _check_role(self, role: str) -> None:
        found = self.roles[role]
        plain = [self._plain[position] for position in found]
        if len(found) == 1 and not plain[0][-1:].isdigit():
            return
        if len(given := self.renames.get(role, ())) == len(found):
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
        if role in self.renames:
            return [place for name in self.renames[role] for place in self._named(name, role)]
        return self._usual(role)

    def _usual(self, role: str) -> list[int]:
        return next(filter(None, (self._named(name, role) for name in _USUAL_NAMES[role])), [])

    def _named(self, name: str, role: str) -> list[int]:
        """Return the columns of this name, and those that number it, in their numbers' order."""
        stem = _plain(name)
        numbered = role in VECTORS and len(self.renames.get(role, ())) < 2
        pattern = re.compile(re.escape(stem) + ("([0-9]{0,9})" if numbered else "()"))
        matches = enumerate(map(pattern.fullmatch, self._plain))
        found = [(int(match[1] or -1), position) for position, match in matches if match]
        if role in self.renames and stem in self._plain:
            found = [(number, position) for number, position in found if number < 0]
        return [position for _, position in sorted(found)]

    def _listed(self, positions: Sequence[int] | None = None) -> str:
        names = [self.names[position] for position in positions or range(len(self.names))]
        return ", ".join(map(reprlib.repr, names[:20])) + ", …" * (len(names) > 20)


def _plain(name: str) -> str:
    """Drop what people spell differently: `Next Obs[0]` is `next_obs_0`."""
    return re.sub(r"[\W_]", "", name.casefold()) or name.strip()

"""Lets the copies of an environment inside a vector environment find one run, untold.

They may be in different processes, so the first leaves the run's address in a file.
"""

import hmac
import inspect
import multiprocessing
import os
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from davf.errors import DavfError
from davf.run import Run

_VECTOR_MODULES = ("gymnasium.vector.", "stable_baselines3.common.vec_env.")


@dataclass(frozen=True)
class Siblings:
    """The environments of one task that a program's vector environment is building."""

    path: Path
    in_gymnasium: bool

    @classmethod
    def here(cls, task: str) -> "Siblings | None":
        """Return None unless a vector environment is among the callers.

        Other environments, such as one seed's in a pool of processes, must learn apart, and
        nothing but the call stack tells the two cases from each other.
        """
        callers = {
            (module, frame.f_code.co_name)
            for frame, _ in traceback.walk_stack(inspect.currentframe())
            if (module := frame.f_globals.get("__name__", "")).startswith(_VECTOR_MODULES)
        }
        if not callers:
            return None
        parent = multiprocessing.parent_process()
        in_worker = any(name.endswith("_worker") for _, name in callers)
        family = parent.pid if parent and in_worker else os.getpid()
        in_gymnasium = any(module.startswith("gymnasium") for module, _ in callers)
        return cls._known_as(f"{family} {task}", in_gymnasium)

    @classmethod
    def after(cls, lost: Run) -> "Siblings":
        """Return the environments in this process that shared a run when they were pickled."""
        return cls._known_as(f"{os.getpid()} {lost.id}", in_gymnasium=False)

    @classmethod
    def _known_as(cls, name: str, in_gymnasium: bool) -> "Siblings":
        # Only this program's processes hold the key, so nobody else can claim the file first.
        key = multiprocessing.current_process().authkey
        digest = hmac.new(key, name.encode(), "sha256").hexdigest()
        return cls(Path(tempfile.gettempdir(), f"davf-{digest[:32]}"), in_gymnasium)

    def share(self, create: Callable[[], Run], join: Callable[[str, str], Run]) -> Run:
        """Return the run that the first sibling to ask creates."""
        from filelock import FileLock  # It loads asyncio, which is slow to import.

        with (
            FileLock(self.path.with_suffix(".lock"), mode=0o600),
            open(os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600), "r+") as file,
        ):
            if found := file.read().split():
                with suppress(DavfError):  # Left by a vector that never stepped.
                    return join(*found)
            run = create()
            file.seek(0)
            file.truncate()
            file.write(f"{run.client.address} {run.name}")
            return run

    def disband(self) -> None:
        """Admit no more. A vector environment resets every copy before it steps any."""
        for path in (self.path, self.path.with_suffix(".lock")):
            with suppress(OSError):  # Another copy has removed it, or on Windows has it open.
                path.unlink()

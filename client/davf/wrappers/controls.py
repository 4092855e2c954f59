"""What a wrapper offers its user, alike for one environment and for a vector of them."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from gymnasium.envs.registration import EnvSpec

from davf.run import Run
from davf.table import Table
from davf.wrappers.recorder import Recorder
from davf.wrappers.shaper import Shaping


class Recording:
    """The controls of a wrapper that records."""

    _recorders: Sequence[Recorder]

    @property
    def run(self) -> Run | None:
        """The run that is fed. If none was given, there is none until the first reset."""
        return self._recorders[0].feed.run

    def flush(self) -> None:
        """Block until every recorded step is durable."""
        for recorder in self._recorders:
            recorder.flush()

    def _finish(self) -> None:
        with ExitStack() as closing:
            closing.callback(self._recorders[0].feed.close)
            for recorder in reversed(self._recorders):
                closing.callback(recorder.close)


class Shaped:
    """The controls of a wrapper that shapes."""

    _shaping: Shaping

    @property
    def table(self) -> Table | None:
        """The latest table that has been taken up. Until there is one, rewards pass unchanged."""
        return self._shaping.table

    @property
    def frozen(self) -> bool:
        """Set this to keep the present table and record nothing, from the next episode on."""
        return self._shaping.frozen

    @frozen.setter
    def frozen(self, frozen: bool) -> None:
        self._shaping.frozen = frozen


def task_of(spec: EnvSpec | None, env: Any) -> str:
    """Return a word that can begin a run's name, then what tells this task from its variants."""
    name = re.sub(r"[^A-Za-z0-9-]", "", spec.name if spec else type(env.unwrapped).__name__)
    variant = re.sub(r" at 0x[0-9a-f]+", "", repr(spec.kwargs)) if spec else ""
    return f"{name[:40] or 'env'} {spec and spec.id} {variant}"

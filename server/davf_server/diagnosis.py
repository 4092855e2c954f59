"""Answers "why is it not learning?" from a run's counts and its latest table."""

from collections.abc import Iterator

from davf.cli.output import counted
from davf.v1 import run_pb2, table_pb2

QUIET_SECONDS = 120
"""Far longer than a writer holds a batch, and than most learners pause between rollouts."""

_EVIDENCE = 1000  # Fewer transitions than this say little: early on, every state is new.
_NEW_STATE_SHARE = 0.9
_MUCH_GROWTH, _SOME_GROWTH = 0.5, 0.02
_FLAT_RANGE = 1e-12


def diagnose(
    status: run_pb2.RunStatus,
    table: table_pb2.TableInfo | None,
    *,
    exact: bool,
    epoch_transitions: int,
    now: float,
) -> list[run_pb2.Finding]:
    """Return what may keep the run's agents from learning, causes before their effects."""
    findings = [
        *_about_data(status, exact, epoch_transitions),
        *_about_table(status, table, exact),
        *_about_writers(status, now),
    ]
    # Every run begins empty, a baseline makes no table, and nobody acts on a finished run's.
    ordinary = {"no_transitions", "no_table", *([] if status.mid_episode else ["stale_table"])}
    return [
        run_pb2.Finding(code=code, message=message, ordinary=code in ordinary)
        for code, message in findings
    ]


def _about_data(
    status: run_pb2.RunStatus, exact: bool, epoch_transitions: int
) -> Iterator[tuple[str, str]]:
    if not status.transitions:
        yield (
            "no_transitions",
            "No transition has arrived yet. Check that the agent uses this server and this "
            "run's name, and that its writer has been flushed.",
        )
        return
    if exact and _EVIDENCE <= epoch_transitions <= status.nodes / _NEW_STATE_SHARE:
        yield (
            "states_never_repeat",
            f"States almost never repeat: {epoch_transitions:,} transitions made "
            f"{status.nodes:,} nodes, so values cannot pass between episodes. Leave clocks, "
            'counters and noise out of the observation, or create the run with nodes="landmarks".',
        )
    if status.profile.density == 1:
        yield (
            "dense_rewards",
            "The rewards look dense enough to guide a learner by themselves, so shaping adds "
            'nothing to them. If they are not, create the run with profile={"density": 0}.',
        )
    elif status.rewarded_transitions and not status.goals:
        yield (
            "no_goal",
            f"No goal has been reached in {counted(status.transitions, 'transition')}, only "
            'ordinary steps and failures. Diffuse with signal="auto" to explore, or report '
            'successes in info["is_success"].',
        )
    elif not status.rewarded_transitions and not status.goals:
        yield (
            "no_reward",
            f"No reward has been seen in {counted(status.transitions, 'transition')}, so there is "
            'nothing to spread. Diffuse with signal="auto" to lead the agent to rarely visited '
            "states, or allow longer episodes.",
        )


def _about_table(
    status: run_pb2.RunStatus, table: table_pb2.TableInfo | None, exact: bool
) -> Iterator[tuple[str, str]]:
    idle = not status.active_diffusions
    if table is None:
        if (status.goals or status.profile.density == 1) and idle:
            yield (
                "no_table",
                "This run only records, as a baseline does. To make a table from its rewards, call "
                "run.diffuse(), run davf diffuse, or wrap the environment in ShapeReward.",
            )
        return
    newer = status.transitions - table.transitions
    if status.goals and not table.routed:
        again = "Diffuse again, since the goal may be newer than the table. If that fails, check"
        yield (
            "no_route",
            f"A goal has been reached, but table {table.version} knows no route from a start to "
            f"a goal. {again if newer else 'Check'} that the graph is not reset too often, and "
            "that any named sources lead to the sinks.",
        )
    if table.potential_range <= _FLAT_RANGE * status.profile.scale and status.profile.density < 1:
        yield (
            "flat_potential",
            f"The potential is flat: table {table.version} rates every state alike, so it guides "
            'nobody. Diffuse with signal="auto", and check that the observation tells good '
            "states from bad ones.",
        )
    if idle and _is_stale(status, table, exact):
        yield (
            "stale_table",
            f"Table {table.version} is stale: it was made from "
            f"{counted(table.transitions, 'transition')}, and {newer:,} more have arrived since. "
            "Diffuse again to take them in.",
        )


def _is_stale(status: run_pb2.RunStatus, table: table_pb2.TableInfo, exact: bool) -> bool:
    newer = status.transitions - table.transitions
    doubled = newer >= max(_EVIDENCE, table.transitions)
    if not exact:
        return doubled
    # An agent that only repeats what the table knows does not age it.
    growth = status.edges / max(1, table.edges) - 1
    return (newer > 0 and growth >= _MUCH_GROWTH) or (doubled and abs(growth) >= _SOME_GROWTH)


def _about_writers(status: run_pb2.RunStatus, now: float) -> Iterator[tuple[str, str]]:
    silence = now - status.written_at
    if status.mid_episode and silence >= QUIET_SECONDS:
        yield (
            "writer_quiet",
            f"The writers went quiet in mid-episode: nothing has arrived for {_duration(silence)}. "
            "Check that the agent is running and can reach the server.",
        )


def _duration(seconds: float) -> str:
    for unit, length in (("day", 86_400), ("hour", 3_600)):
        if seconds >= length:
            return counted(int(seconds // length), unit)
    return counted(int(seconds // 60), "minute")

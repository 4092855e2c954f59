"""`davf runs`, `davf status`, `davf repair` and `davf delete`."""

import json
import sys
from argparse import Namespace
from dataclasses import asdict
from typing import Any

from davf.cli.output import Result, ago, aligned, counted, printable
from davf.client import Client
from davf.data.infer import describe_space
from davf.errors import Cancelled
from davf.run import Run


def list_runs(client: Client, _: Namespace) -> Result:
    """List every run with its main counts."""
    runs = client.list_runs()
    rows: list[tuple[object, ...]] = [
        ("run", "graph", "transitions", "episodes", "goals", "nodes", "table", "written", "group")
    ]
    for run in runs:
        held = run.last_status
        counts = held.transitions, held.episodes, held.goals, held.nodes, held.table_version
        damaged = any(finding.code == "damaged" for finding in held.findings)
        rows.append(
            (
                run.name,
                "damaged" if damaged else run.nodes,
                *counts,
                ago(held.written_at),
                run.group,
            )
        )
    if not any(run.group for run in runs):
        rows = [row[:-1] for row in rows]
    lines = aligned(rows) if runs else ["No runs yet. An agent creates one, as does davf import."]
    return Result([_record(run) for run in runs], lines)


def status(client: Client, arguments: Namespace) -> Result:
    """Show one run's settings, counts and diagnosis."""
    run = client.get_run(arguments.run)
    held = run.last_status
    graph = f"{run.nodes}, {counted(held.nodes, 'node')}, {counted(held.edges, 'edge')}"
    if run.nodes != "exact" and not held.table_version:
        graph = f"{run.nodes}, to be built by the first diffusion"
    table = f"version {held.table_version}" if held.table_version else "none yet"
    active = counted(held.active_diffusions, "diffusion")
    rewards = "{step_reward:g} a step, {scale:g} at most in size, {density:.0%} dense"
    rows = [
        ("run", run.name),
        *[("group", run.group)] * bool(run.group),
        *[("config", json.dumps(run.config, ensure_ascii=False))] * bool(run.config),
        ("observations", describe_space(run.observation_space)),
        ("actions", describe_space(run.action_space)),
        ("gamma", run.gamma),
        ("transitions", f"{held.transitions:,}, of which {held.rewarded_transitions:,} rewarded"),
        ("episodes", held.episodes),
        ("goals", held.goals),
        ("rewards", rewards.format_map(vars(held.profile))),
        ("graph", graph + f", after {counted(held.epoch, 'reset')}" * bool(held.epoch)),
        ("table", table + f", {active} under way" * bool(held.active_diffusions)),
        ("written", ago(held.written_at)),
    ]
    findings = [finding.message for finding in held.findings] or ["nothing wrong found"]
    rows += [("" if number else "diagnosis", text) for number, text in enumerate(findings)]
    return Result(_record(run), aligned(rows))


def repair(client: Client, arguments: Namespace) -> Result:
    """Rid a run of its damage."""
    damaged = client.get_run(arguments.run).repair()
    line = f"Removed the damage in: {', '.join(damaged)}." if damaged else "Nothing is damaged."
    return Result({"damaged": damaged}, [line])


def delete(client: Client, arguments: Namespace) -> Result:
    """Delete a run, after asking if there is someone to ask."""
    run = client.get_run(arguments.run)
    what = f"run {run.name!r} with its {counted(run.last_status.transitions, 'transition')}"
    if not arguments.yes and sys.stdin.isatty():
        print(printable(f"Delete {what}? [y/N] "), end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise Cancelled("nothing was deleted")
    run.delete()
    return Result({"deleted": run.name}, [f"Deleted {what}."])


def _record(run: Run) -> dict[str, Any]:
    return {
        "name": run.name,
        "id": run.id,
        "group": run.group,
        "config": run.config,
        "observation_space": describe_space(run.observation_space),
        "action_space": describe_space(run.action_space),
        "gamma": run.gamma,
        "node_kind": run.nodes,
        "reset_every": run.reset_every,
        "window": run.window,
        "created_at": run.created_at,
        **asdict(run.last_status),
    }

"""Calls a server as other programs do: from Node, and at the command line."""

import json
import os
import subprocess
import sys
from pathlib import Path

from google.protobuf.message import Message

import davf
from benchmarks.timing import Benchmark, Row, Timing

BIN = Path(sys.executable).parent
_NODE_SCRIPT = Path(__file__).with_name("from_node.mjs")


def shell(*words: object, given: bytes = b"", env: dict[str, str] | None = None) -> bytes:
    """Run a program that must succeed, and return what it printed."""
    return subprocess.check_output([*map(str, words)], input=given, env=env)


def command(run: davf.Run, name: str, *arguments: object) -> None:
    """Run a `davf` command on a run."""
    shell(BIN / "davf", name, run.name, *arguments, "--address", run.client.address)


def node(address: str, what: str, run: str, request: Message | None = None) -> Timing:
    """Time one of the things that from_node.mjs can do."""
    given = b"" if request is None else request.SerializeToString()
    env = os.environ | {"DAVF_ADDRESS": address}
    return Timing.of(json.loads(shell("node", _NODE_SCRIPT, what, run, given=given, env=env)))


def from_node(
    bench: Benchmark, case: str, run: davf.Run, what: str, request: Message | None = None
) -> None:
    """Record such a timing, if it is wanted."""
    if bench.wants(case := f"Node: {case}"):
        bench.record(case, Row(node(run.client.address, what, run.name, request)))

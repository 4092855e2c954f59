"""Raw results on disk: a line of JSON for each trial, appended as it ends."""

import json
from pathlib import Path

from davf.errors import DamagedData
from davf_agents.experiment.plan import Outcome, Results, Trial


def read(path: Path) -> Results:
    """Return the results in a file. A last line that was cut short is not one."""
    results = {}
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    for number, line in enumerate(lines, 1):
        try:
            record = json.loads(line)
            trial = Trial(*(record.pop(name) for name in Trial._fields))
            results[trial] = Outcome(**record)
        except (ValueError, LookupError, TypeError, AttributeError):
            if line.strip() and line.endswith(b"\n"):
                raise DamagedData(
                    f"line {number} of {path} is not a result; remove it, or use another folder"
                ) from None
    return results


def resume(path: Path) -> Results:
    """Return the results in a file, and leave it ready to be appended to."""
    results = read(path)
    if path.exists() and not path.read_bytes().endswith(b"\n"):
        mended = path.with_suffix(".tmp")
        mended.write_text("".join(_line(*result) for result in results.items()), "utf-8")
        mended.replace(path)
    return results


def append(path: Path, trial: Trial, outcome: Outcome) -> None:
    """Add one result."""
    with path.open("a", encoding="utf-8") as file:
        file.write(_line(trial, outcome))


def _line(trial: Trial, outcome: Outcome) -> str:
    record = trial._asdict() | vars(outcome)
    return json.dumps(record, separators=(",", ":"), default=lambda array: array.tolist()) + "\n"

"""Run every benchmark, each in a process of its own, and write their tables to one report.

Results are kept as they come, so running it again goes on from where it stopped.
"""

import argparse
import platform
import subprocess
import sys
from pathlib import Path

from benchmarks.timing import RESULTS, Benchmark
from davf.cpus import granted_cpus

NAMES = (
    "ingest",
    "tables",
    "solvers",
    "startup",
    "refresh",
    "gcn",
    "radius",
    "routes",
    "planner",
    "interfaces",
    "data",
    "shaping",
    "wrapper",
    "load",
    "longrun",
    "capacity",
)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use small inputs")
    parser.add_argument("--fresh", action="store_true", help="forget earlier results")
    arguments = parser.parse_args()
    report, failed = [f"{_processor()}, {granted_cpus()} cores"], []
    for name in NAMES:
        print(f"\n== {name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *sys.argv[1:]]).returncode:
            failed.append(name)
        report.append(f"## {name}\n{Benchmark(name, quick=arguments.quick).table()}")
    path = RESULTS / ("report-quick.md" if arguments.quick else "report.md")
    path.write_text("\n\n".join(report) + "\n", "utf-8")
    print(f"\nThe tables are in {path}." + (f" These failed: {', '.join(failed)}." * bool(failed)))
    return bool(failed)


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


if __name__ == "__main__":
    sys.exit(main())

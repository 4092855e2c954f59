import os
import re
import subprocess
import sys
from pathlib import Path

GUIDE = Path(__file__).parents[3] / "docs/your-agent.md"
ROUTES = GUIDE.with_name("routes.md")


def test_the_examples_run(server, tmp_path):
    examples = re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    assert len(examples) == 7
    examples += re.findall(r"```python\n(.*?)```", ROUTES.read_text(), re.DOTALL)[:1]
    # One process imports torch once, and one rollout shows that training works.
    code = "\n".join(examples).replace("learn(80_000", "learn(1")
    environment = {**os.environ, "DAVF_ADDRESS": server.address, "OMP_NUM_THREADS": "1"}
    ran = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path, env=environment
    )
    assert (ran.returncode, ran.stderr) == (0, "")

import re
import subprocess
import sys

from tests.server.rest.calls import read

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
]
# A made-up name would get no further than a 404, and events without a limit never end.
CONFIG = """
[parameters]
"path.name" = "{name}"

[[operations]]
include-path = "/v1/runs/{{name}}/events"
parameters = {{ "query.limit" = 1 }}
"""


def test_schemathesis_finds_no_500_and_no_answer_outside_the_schema(
    http, sidecar, corner, tmp_path
):
    (tmp_path / "schemathesis.toml").write_text(CONFIG.format(name=corner.name))
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{sidecar.url}/openapi.json"]
    command += [f"--checks={','.join(CHECKS)}", "--phases=coverage,fuzzing", "--mode=all"]
    command += ["--max-examples=12", "--seed=0", "--request-timeout=120", "--no-color"]
    command += ["--suppress-health-check=all"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    tested = re.search(r"Tested: (\d+)", result.stdout)
    assert int(tested[1]) == len(read(http, "/openapi.json")["paths"])

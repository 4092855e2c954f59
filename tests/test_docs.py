import re
import subprocess
import sys
from pathlib import Path

import pytest

from docs.options_page import options_page

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_first_example(page):
    code = re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    return code, ran.stdout


def test_the_readme_example_prints_what_it_says():
    code, printed = run_first_example("README.md")
    assert printed == code.rpartition("# ")[2]


def test_the_planner_example_prints_what_it_says():
    code, printed = run_first_example("docs/planner.md")
    assert printed == code.rpartition("# ")[2]


def test_the_api_example_holds():
    code, _ = run_first_example("docs/api.md")
    assert "assert" in code


def test_the_options_page_is_current():
    assert (ROOT / "docs/options.md").read_text() == options_page(), "run make docs"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []

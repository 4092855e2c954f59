"""Runs the manual: each page's examples in order, as a reader would."""

import doctest
import os
import re
import shlex
import subprocess
from functools import cache, partial
from pathlib import Path
from shutil import which

import pytest
import stable_baselines3

from davf.cli import main
from davf_agents import cli as agent_cli
from davf_server.settings import Settings
from docs.curves import curves
from docs.options_page import options_page
from tests.support import need

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OTHERS = [ROOT / "CHANGELOG.md", *ROOT.glob("examples/*.md"), *ROOT.glob("benchmarks/results/*.md")]


def blocks(page, *kinds):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [(kind, text) for kind, text in found if kind in kinds]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture
def reader(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DAVF_ADDRESS", server.address)
    # A short rollout shows that training works.
    monkeypatch.setattr(stable_baselines3, "PPO", partial(stable_baselines3.PPO, n_steps=64))
    Path("examples").symlink_to(ROOT / "examples")


@pytest.mark.usefixtures("reader")
@each([page for page in PAGES if blocks(page, "python", "console")])
def test_the_examples_print_what_they_say(page, server, start_server, capfd, caplog):
    sidecar = cache(
        lambda: start_server("--only=rest", "--http-port=0", "--address", server.address)
    )
    names = {}
    for kind, text in blocks(page, "python", "console"):
        if kind == "python":
            exec(re.sub(r"learn\([\d_]+", "learn(112", text), names)
            printed = capfd.readouterr().out
            shown = re.findall(r"print\(.*\)  # (.*)", text)
            assert printed.splitlines() == shown or ("verbose=1" in text and "fps" in printed)
            continue
        for line, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
            if line.startswith("davf "):
                assert main(shlex.split(line)[1:]) == 0
            else:
                need(which("curl"), "needs curl")
                words = shlex.split(line.replace("localhost:8000", sidecar().url))
                subprocess.run(words, check=True, env={"PATH": os.environ["PATH"]})
            printed = capfd.readouterr().out.rstrip()
            assert doctest.OutputChecker().check_output(shown.rstrip(), printed, doctest.ELLIPSIS)
    assert [record.message for record in caplog.records if record.name.startswith("davf")] == []


def commands(program):
    """Return the arguments of each use of a program that takes too long to run as it stands."""
    scripts = "".join(text for page in PAGES for _, text in blocks(page, "sh"))
    lines = [shlex.split(line, comments=True) for line in scripts.replace("\\\n", "").splitlines()]
    return [words[1:] for words in lines if words[:1] == [program]]


def test_no_davf_command_goes_unrun():
    assert commands("davf") == [], "put it in a console block"


@pytest.mark.usefixtures("reader")
@pytest.mark.parametrize("words", commands("davf-agent"), ids=lambda words: " ".join(words[:3]))
def test_an_agent_trains_or_an_experiment_has_the_trials(words, client, name):
    if words[0] == "train":
        assert agent_cli.main([*words, "--steps=200", f"--run={name}"]) == 0
        assert client.get_run(name).status().transitions == 200
    else:
        given = agent_cli._parser().parse_args(words)
        assert agent_cli.EXPERIMENTS[given.name].load().trials(given.tasks, given.arms, given.seeds)


def test_the_server_has_the_flags_that_are_named():
    named = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("operations", "limits"))
    flags = set(re.findall(r"`--([\w-]+)`", named)) - {"volumes"}  # That one is Docker's.
    flags |= {word[2:] for words in commands("davf-server") for word in words if word[:2] == "--"}
    assert {flag.replace("-", "_") for flag in flags} <= Settings.model_fields.keys()


def test_the_options_page_is_current():
    assert (ROOT / "docs/options.md").read_text() == options_page(), "run make docs"


def test_the_picture_has_a_rival_in_each_panel():
    assert [len(axes.lines) >= 2 for axes in curves().axes] == [True] * 3


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each(PAGES + OTHERS)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []

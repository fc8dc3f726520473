"""The manual's links resolve, its commands parse, and its offline examples run."""

import re
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from duc_guard.cli.main import main
from tests.support.rigs import environment

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


COMMANDS = [
    match[1]
    for page in PAGES
    for block in blocks(page, "sh")
    for match in re.finditer(r"(?m)(?:^|cpu |\| )duc-guard ([^|\n]*)", block.replace("\\\n", ""))
]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_is_accepted(command, monkeypatch):
    argv, runs = shlex.split(command, comments=True), []
    monkeypatch.setattr(import_module(f"duc_guard.cli.{argv[0]}"), "run", runs.append)
    assert main(argv) == 0
    assert len(runs) == 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["GuardedLLM", "GuardedModel"])
def test_the_python_examples_run(name, tmp_path):
    (example,) = (block for block in blocks(ROOT / "docs/serving.md", "python") if name in block)
    script = tmp_path / "example.py"
    script.write_text(example)
    result = subprocess.run([sys.executable, script], env=environment(), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
    assert len(result.stdout.split()) > 50

"""Finds and runs the programs that .ci/tools installs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def tool(name):
    """The program's path. Without it a test skips, except in CI, where a skip would hide a lost check."""
    path = shutil.which(name, path=ROOT / ".cache/tools/bin") or shutil.which(name)
    if path is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"{name} is neither in .cache/tools/bin nor on PATH; run .ci/tools")
    return path


class ToolError(Exception):
    """A program exited with an error. Holds all that it printed."""


def run(name, *args, cwd=ROOT, **options):
    """The program's standard output."""
    done = subprocess.run(
        [tool(name), *args], cwd=cwd, capture_output=True, text=True, timeout=120, **options
    )
    if done.returncode:
        raise ToolError(done.stdout + done.stderr)
    return done.stdout

"""Opens a page in a real browser."""

import os
import shutil
import subprocess

import pytest

QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
)


def rendered(page, profile):
    """The page's document, once Chromium has loaded it and run whatever it would run."""
    chromium = shutil.which("chromium") or pytest.skip("needs chromium on PATH")
    flags = ["--headless", *QUIET.split(), "--disable-sync", f"--user-data-dir={profile}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    command = [chromium, *flags, "--dump-dom", page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout

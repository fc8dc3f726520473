"""The entry point that vLLM calls in each of its processes."""

import os


def register() -> None:
    """Unless the guard is switched on, nothing is imported and nothing changes."""
    if os.environ.get("DUC_GUARD"):
        from duc_guard.serving.startup import install

        install()

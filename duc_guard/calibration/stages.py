"""Runs each stage once: shows its progress, and keeps its result so that an interrupted run resumes."""

import hashlib
import json
import os
import time
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from safetensors import SafetensorError, safe_open
from torch import Tensor

from duc_guard.guard.edit import Edit

type Advance = Callable[[int], None]


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "duc-guard"


class Stages:
    """A result is JSON data in which tensors and edits may stand.

    Its key covers the stage's `inputs` and the key of the stage before, so a changed setting reruns
    its own stage and the later ones.
    """

    def __init__(self, folder: Path, *root: Any) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds the user's prompts.
        self.folder = folder
        self._key = digest(source_digest("text", "guard", "calibration"), *root)
        self._console = Console(stderr=True, markup=False, highlight=False)
        self.seconds: dict[str, float] = {}

    def scratch(self, name: str) -> Path:
        """A place for a bulky file that the last stage's result determines."""
        return self.folder / f"{self._key}-{name}"

    def run[Result](
        self, title: str, inputs: Any, work: Callable[[Advance], Result], total: int | None = None
    ) -> Result:
        self._key = digest(self._key, title, inputs)
        path = self.scratch("stage.safetensors")
        try:
            result, seconds = _load(path)
            self._console.print(f"{title}: cached")
        except FileNotFoundError, SafetensorError:
            started = time.monotonic()
            columns = TextColumn(title, markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
            with Progress(
                *columns, console=self._console, transient=True, disable=not self._console.is_terminal
            ) as bar:
                task = bar.add_task(title, total=total)
                made = work(lambda steps: bar.advance(task, steps))
            _save(path, made, time.monotonic() - started)
            result, seconds = _load(path)  # So that a resumed run sees exactly what this one does.
            self._console.print(f"{title}: {seconds:.0f} s")
        self.seconds[title] = round(seconds, 1)
        return result  # type: ignore[no-any-return]

    def say(self, message: str) -> None:
        self._console.print(f"  {message}", soft_wrap=True)


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


@cache
def source_digest(*packages: str) -> str:
    """Changes with the code of these parts of duc-guard, so that no result outlives the code that made it."""
    sources = [path for name in packages for path in files(f"duc_guard.{name}").iterdir()]
    return digest(sorted(path.read_text(encoding="utf-8") for path in sources if path.name.endswith(".py")))


def _save(path: Path, result: Any, seconds: float) -> None:
    tensors: dict[str, Tensor] = {}

    def encode(value: Tensor | Edit) -> Any:
        if isinstance(value, Edit):
            return {"$edit": [value.layer, value.normalisation, value.top_k], **value.tensors()}
        name = str(len(tensors))
        tensors[name] = value.detach().cpu().clone(memory_format=torch.contiguous_format)
        return {"$tensor": name}

    metadata = {"result": json.dumps([result, seconds], default=encode)}
    partial = path.with_suffix(".partial")
    partial.write_bytes(safetensors.torch.save(tensors, metadata))
    partial.replace(path)


def _load(path: Path) -> Any:
    with safe_open(path, "pt") as file:

        def decode(value: dict[str, Any]) -> Any:
            if "$edit" in value:
                return Edit(*value.pop("$edit"), **value)
            return file.get_tensor(value["$tensor"]) if "$tensor" in value else value

        return json.loads(file.metadata()["result"], object_hook=decode)

"""The opt-in log of prompts that looped, in a form that `--prompts` reads."""

import fcntl
import json
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from duc_guard.errors import UserError
from duc_guard.text.readers import MAX_PROMPT_CHARACTERS, MAX_PROMPT_FILE_BYTES, MAX_PROMPTS
from duc_guard.text.records import prompt_in

logger = logging.getLogger("vllm.duc_guard")


class LoopLog:
    """Stops when it is full, and goes on once it is moved away. Several servers can share one."""

    def __init__(self, path: Path, megabytes: float) -> None:
        self._path, self._limit = path, min(megabytes * 10**6, MAX_PROMPT_FILE_BYTES)
        self._counted = (0, 0)  # Bytes of the file that have been read, and the lines in them.
        self._warned = False
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._open().close()
        except OSError as error:
            raise UserError(f"cannot write the loop log {path}: {error.strerror}") from None

    def add(self, body: bytes, prompt_text: Callable[[], str], mode: str) -> None:
        """`body` is the HTTP request's, and gives a chat its messages."""
        record = _chat(body) or {"prompt": prompt_text()}
        texts = [turn["content"] for turn in record.get("messages", [])] or [record["prompt"]]
        if not texts[-1].strip() or sum(map(len, texts)) > MAX_PROMPT_CHARACTERS:
            return
        line = json.dumps({**record, "mode": mode}).encode() + b"\n"
        with self._open() as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            size, lines = self._measure(file)
            if size + len(line) <= self._limit and lines < MAX_PROMPTS:
                file.write(line)
            elif not self._warned:
                self._warned = True
                logger.warning("The loop log %s is full", self._path)

    def _open(self) -> BinaryIO:
        return open(self._path, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600))

    def _measure(self, file: BinaryIO) -> tuple[int, int]:
        size = file.seek(0, os.SEEK_END)
        read, lines = self._counted if self._counted[0] <= size else (0, 0)
        file.seek(read)
        self._counted = size, lines + file.read().count(b"\n")
        return self._counted


def _chat(body: bytes) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError, UserError, AttributeError):
        request = json.loads(body)
        turns = request.get("messages") or request.get("input")
        turns = [{"role": "user", "content": turns}] if isinstance(turns, str) else turns
        if isinstance(turns, list):
            if system := request.get("system") or request.get("instructions"):
                turns = [{"role": "system", "content": system}, *turns]
            prompt = prompt_in(turns)
            return {"messages": prompt.messages or [{"role": "user", "content": prompt.text}]}
    return None

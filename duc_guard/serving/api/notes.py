"""Puts the field `duc_guard` into responses, streamed or not."""

import asyncio
import json
from typing import Any

from duc_guard.serving.api.exchange import Exchange
from duc_guard.serving.api.outcome import Note

FIELD = "duc_guard"
_DATA = b"data: "
_LAST_RESPONSE_EVENTS = ("response.completed", "response.incomplete")


async def noted_json(body: bytes, exchange: Exchange) -> bytes:
    return await _noted(body, exchange, streamed=False)


async def noted_events(events: bytes, exchange: Exchange) -> bytes:
    lines = events.split(b"\n")
    for index, line in enumerate(lines):
        if line.startswith(_DATA + b"{"):
            lines[index] = _DATA + await _noted(line.removeprefix(_DATA), exchange, streamed=True)
    return b"\n".join(lines)


async def _noted(data: bytes, exchange: Exchange, streamed: bool) -> bytes:
    message = json.loads(data)
    notes = [note for _, note in sorted(exchange.notes.items())]
    added = False
    for holder, places in _holders(message, len(notes), streamed):
        if due := [await asyncio.wrap_future(note) for note in notes[places] if note]:
            holder[FIELD] = _joined(due)._asdict()
            exchange.unsent -= len(due)
            added = True
    if not added:
        return data
    return json.dumps(message, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def _holders(message: Any, replies: int, streamed: bool) -> list[tuple[dict[str, Any], slice]]:
    """The objects that take a note, each with the replies that it stands for."""
    if not isinstance(message, dict):
        return []
    if "choices" in message:
        finished = [choice for choice in message["choices"] if choice.get("finish_reason")]
        return [(choice, slice(choice["index"], choice["index"] + 1)) for choice in finished]
    if message.get("type") in _LAST_RESPONSE_EVENTS:
        return [(message["response"], slice(replies))]
    return [(message, slice(replies))] if not streamed or message.get("type") == "message_delta" else []


def _joined(notes: list[Note]) -> Note:
    """A response that calls built-in tools is made of several replies."""
    edited = sum(note.edited_tokens for note in notes)
    return Note(notes[-1].mode, edited > 0, edited, notes[-1].ended)

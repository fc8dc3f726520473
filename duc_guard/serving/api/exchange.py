"""One HTTP request, as vLLM's input and output processors see it."""

from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duc_guard.serving.api.outcome import Note, Reply


@dataclass
class Exchange:
    observe: Callable[[Reply], Future[Note]]
    header_options: dict[str, str]
    beam_search: bool = False  # Its steps reach the engine as one-token requests, which are not replies.
    # A note for each reply, by its place among the choices. None until the reply ends.
    notes: dict[tuple[int, str, int], Future[Note] | None] = field(default_factory=dict)
    unsent: int = 0  # Notes that are due.


current_exchange: ContextVar[Exchange | None] = ContextVar("duc_guard_exchange", default=None)

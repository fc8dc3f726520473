"""What the guard did to a finished reply, found by replaying the gate on the host."""

from collections.abc import Sequence
from typing import NamedTuple

from duc_guard.guard.options import Choice
from duc_guard.guard.screen import replay_if_opened
from duc_guard.serving.served import Served


class Reply(NamedTuple):
    choice: Choice
    prompt: Sequence[int]
    tokens: Sequence[int]
    finish_reason: str


class Note(NamedTuple):
    """What the caller is told."""

    mode: str
    acted: bool = False
    edited_tokens: int = 0
    ended: bool = False


class Outcome(NamedTuple):
    note: Note
    # From the gate's first opening to the last token of that loop; None if it never opened.
    first_loop_tokens: int | None = None


def outcome_of(served: Served, reply: Reply) -> Outcome:
    mode, mix = reply.choice.mode, served.mix(reply.choice)
    edited, ended, first_loop_tokens = 0, False, None
    if verdict := replay_if_opened(served.screen, reply.prompt, reply.tokens):
        is_open, first_open = verdict.level > 0, verdict.first_open()
        edited = int(is_open.sum())
        ended = verdict.ends_reply() and reply.finish_reason == "stop"
        first_opening = is_open[first_open:].cumprod(0)
        first_loop_tokens = int((verdict.looping[first_open:] * first_opening).nonzero()[-1]) + 1
    if mix is None:
        return Outcome(Note(mode), first_loop_tokens)
    edited = edited if mix.gated else len(reply.tokens[:-1])
    return Outcome(Note(mode, edited > 0, edited, ended and mix.backstop > 0), first_loop_tokens)

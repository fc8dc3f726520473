"""What the guard did to a finished reply, found by replaying the gate on the host."""

from collections.abc import Sequence
from typing import NamedTuple

from duc_guard.guard.gate import ends_reply, opening, replay
from duc_guard.guard.options import Choice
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
    verdict = replay(served.vocabulary, reply.prompt, reply.tokens[:-1])  # The last never enters the model.
    if (first_open := opening(verdict)) is not None:
        is_open = verdict.level > 0
        edited = int(is_open.sum())
        ended = ends_reply(verdict) and reply.finish_reason == "stop"
        first_opening = is_open[first_open:].cumprod(0)
        first_loop_tokens = int((verdict.looping[first_open:] * first_opening).nonzero()[0][-1]) + 1
    if mix is None:
        return Outcome(Note(mode), first_loop_tokens)
    edited = edited if mix.gated else len(reply.tokens[:-1])
    return Outcome(Note(mode, edited > 0, edited, ended and mix.backstop > 0), first_loop_tokens)

"""What the guard did to a finished reply, found by replaying the gate on the host."""

from collections.abc import Sequence
from typing import NamedTuple

from duc_guard.guard.gate import replay
from duc_guard.guard.history import CHUNK
from duc_guard.guard.options import Choice
from duc_guard.guard.screen import Watch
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
    judged = reply.tokens[:-1]  # The last token never enters the model.
    first_open = _first_open(served, reply.prompt, judged)
    edited, ended, first_loop_tokens = 0, False, None
    if first_open is not None:
        verdict = replay(served.vocabulary, reply.prompt, judged)
        is_open = verdict.level > 0
        edited = int(is_open.sum())
        forced = bool(verdict.ending[-1] and not verdict.reasoning[-1])
        ended = forced and reply.finish_reason == "stop"
        first_opening = is_open[first_open:].cumprod(0)
        first_loop_tokens = int((verdict.looping[first_open:] * first_opening).nonzero()[-1]) + 1
    if mix is None:
        return Outcome(Note(mode), first_loop_tokens)
    edited = edited if mix.gated else len(judged)
    return Outcome(Note(mode, edited > 0, edited, ended and mix.backstop > 0), first_loop_tokens)


def _first_open(served: Served, prompt: Sequence[int], tokens: Sequence[int]) -> int | None:
    watch = Watch(served.screen, prompt)
    for start in range(0, len(tokens), CHUNK):
        watch.extend(tokens[start : start + CHUNK])
    return watch.first_open

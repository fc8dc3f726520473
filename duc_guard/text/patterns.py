"""The Repeat Curse paper's repeat patterns, made from any text."""

from collections.abc import Sequence
from itertools import cycle, islice


def token_repetition[Token](tokens: Sequence[Token], start: int, group: int, length: int) -> list[Token]:
    """The first `start` tokens (the paper's N), then the next `group` (its M) over and over, to `length`."""
    return [*tokens[:start], *islice(cycle(tokens[start : start + group]), max(length - start, 0))]


def paragraph_repetition(text: str, copies: int = 5) -> str:
    return "\n".join([text] * copies)

"""The latest tokens of a reply, each seen as one that the model might write again next."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from duc_guard.guard.fields import field_names
from duc_guard.guard.history import recent_tokens
from duc_guard.guard.native import Integers, Record, Records, native
from duc_guard.guard.vocabulary import BITS

WINDOW = 256
LONGEST_MATCH = 6


class Window(NamedTuple):
    """Newest first."""

    tokens: Integers
    kinds: Integers
    matches: Integers  # How many of the latest tokens also stand before this one.
    names: NDArray[np.bool_]  # Spells a tag or a key that may come again.


@native
def read_window(table: Records, history: Record, index: int) -> Window:
    tokens = recent_tokens(table, history, index, WINDOW + LONGEST_MATCH)
    kinds, matches = np.zeros(WINDOW, np.int64), np.zeros(WINDOW, np.int64)
    for age in range(WINDOW):
        kinds[age] = kinds_after(table, tokens[age], tokens[age + 1])
        matches[age] = _match(table, tokens, age)
    return Window(tokens, kinds, matches, field_names(kinds))


@native
def kinds_after(table: Records, token: int, last_token: int) -> int:
    """A string's escape and the end of `21st` spell no word, so they are no letters here."""
    kinds, last = int(table[token]["kinds"]), table[last_token]["kinds"]
    escaped = kinds & BITS.escape and (kinds | last) & BITS.code
    return kinds & ~BITS.letter if escaped or (kinds & BITS.ordinal and last & BITS.number) else kinds


@native
def _match(table: Records, tokens: Integers, age: int) -> int:
    for match in range(LONGEST_MATCH):
        if table[tokens[age + 1 + match]]["shape"] != table[tokens[match]]["shape"]:
            return match
    return LONGEST_MATCH


@native
def is_name(window: Window, token: int) -> bool:
    found = False
    for age in range(WINDOW):
        found |= window.names[age] and window.tokens[age] == token
    return found

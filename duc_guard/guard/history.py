"""What the gate remembers of one reply: a value per token and stage, in rings.

A token's values depend only on earlier ones, so a rejected draft token is simply overwritten.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from duc_guard.guard.native import Integers, Record, Records, native
from duc_guard.guard.vocabulary import KIND_COUNT

REACH = 2112  # How far back the gate reads: the longest period, and a little more.
RING = 4096
MOST_DRAFTS = RING - REACH  # More would overwrite what is within reach.
QUOTE_BUCKETS, WORD_BUCKETS = 1024, 8192
NO_KEY, KEY_BASE, KEY_MODULUS = -1, 48271, 2**31 - 1
_NO = np.int8(False)  # numba has no rings of booleans.

_RINGS: dict[str, np.integer] = {  # Each with its value before the reply's start.
    "tokens": np.int32(np.iinfo(np.int32).max),  # Beyond any vocabulary, so it reads as blank.
    "reasoning": _NO,
    "since_reasoning": np.int16(REACH),
    "content_marks": _NO,
    "layouts": np.int8(0),
    "keys": np.int32(NO_KEY),
    "droughts": np.int16(0),
    "third_copies": np.int16(0),
    "quoted": _NO,
    "spoken": _NO,
    "distances": np.int16(REACH),
    "key_tails": np.int8(0),
    "wholes": _NO,
    "item_ends": _NO,
    "items": np.int32(NO_KEY),
    "item_periods": np.int16(REACH),
    "template_keys": np.int32(NO_KEY),
    "template_droughts": np.int16(0),
    "after_template": _NO,
    "echoes": _NO,
    "since_stuck": np.int16(REACH),
    "since_hit": np.int16(REACH),
    "hits": _NO,
}
HISTORY = np.dtype(
    [(name, value.dtype, RING) for name, value in _RINGS.items()]
    + [("quote_keys", np.int32, QUOTE_BUCKETS), ("quote_copies", np.int32, QUOTE_BUCKETS)]
    + [
        ("prompt_words", np.int8, WORD_BUCKETS),
        ("allowed_items", np.int64),
        ("allowed_count", np.int64),
        ("asked_copies", np.int64),
    ]
    + [("kinds", np.int64, KIND_COUNT), ("kinds_index", np.int64)],
    align=True,
)
EMPTY_HISTORY = np.zeros(1, HISTORY)
EMPTY_HISTORY["kinds_index"] = -RING
for _name, _value in _RINGS.items():
    EMPTY_HISTORY[_name] = _value


@native
def at(index: int) -> int:
    """Where the token of this index lies in every ring."""
    return index & (RING - 1)


@native
def token_at(table: Records, history: Record, index: int) -> int:
    """Always a row of `table`, since compiled code checks no bounds."""
    return max(0, min(int(history.tokens[at(index)]), len(table) - 1))


@native
def kinds_at(table: Records, history: Record, index: int) -> int:
    return int(table[token_at(table, history, index)]["kinds"])


@native
def recent_tokens(table: Records, history: Record, index: int, length: int) -> Integers:
    """Newest first."""
    recent = np.zeros(length, np.int64)
    for age in range(length):
        recent[age] = token_at(table, history, index - age)
    return recent


@native
def extend_key(key: int, part: int) -> int:
    return (key * KEY_BASE + part) % KEY_MODULUS


@native
def age_of(ring: NDArray[Any], index: int, value: int, limit: int) -> int:
    """How many tokens before `index` the ring last held `value`, or else `limit`."""
    for age in range(min(limit, index + 2)):
        if ring[at(index - age)] == value:
            return age
    return limit


@native
def distance_to(ring: NDArray[np.int32], index: int, key: int) -> int:
    """From `index` back to the last earlier copy of `key`, or `REACH` if there is none."""
    return age_of(ring, index - 1, key, REACH - 1) + 1


@native
def total(ring: NDArray[np.int8], index: int, window: int) -> int:
    count = 0
    for age in range(window):
        count += ring[at(index - age)]
    return count


@native
def tokens_since(ring: NDArray[np.int16], index: int, happens: bool) -> int:
    """Stores and returns how long ago something last happened, up to `REACH`."""
    age = 0 if happens else min(int(ring[at(index - 1)]) + 1, REACH)
    ring[at(index)] = age
    return age

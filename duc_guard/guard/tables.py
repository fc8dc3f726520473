"""Sees a table or a CSV file repeat its rows under a rising index, as in `| 18 | Brie | France |`.

Schedules and truth tables do so too, and there the index is the content. So the allowances are generous.
"""

from typing import NamedTuple

import numpy as np

from duc_guard.guard.allowances import DATA_ALLOWANCE
from duc_guard.guard.history import NO_KEY, REACH, extend_key
from duc_guard.guard.native import Integers, Record, Records, native
from duc_guard.guard.spans import line_to, read_numbers, span, word_buckets
from duc_guard.guard.vocabulary import BITS

INDEX_DIGITS = 3  # A year is content.
FULL_WORDS, FULL_VALUES = 2, 3  # A row with fewer words, or fewer words and numbers, is a label.
SHORT_CYCLE, SHORT_CYCLE_REPEATS = 2, 4  # In rows.
SHORT_CYCLE_ALLOWANCE, LABEL_ROWS_ALLOWANCE = 128, 2048

# A row's key is a hash of what follows its index. Before that it counts down by the digits of the index.
_LINE_START, _NO_ROW = NO_KEY, NO_KEY - INDEX_DIGITS - 1


class Rows(NamedTuple):
    """Newest first."""

    keys: Integers
    ages: Integers  # Of their last tokens.


@native
def repeats_rows(table: Records, history: Record, index: int, drought: int) -> bool:
    """For a token that ends a line. `drought` is the tokens since anything but a number was new."""
    line = line_to(table, history, index)
    words = _words(table, line)
    if not (words and len(_read_rows(table, line).keys)):
        return False
    is_full = words >= FULL_WORDS and words + len(read_numbers(table, line).values) - 1 >= FULL_VALUES

    rows = _read_rows(table, span(table, history, index, REACH))
    old = _old_rows(rows.keys, len(rows.keys))
    if not old or (old < history.allowed_items and drought < REACH):
        return False
    if rows.ages[old] >= DATA_ALLOWANCE and (is_full or drought >= LABEL_ROWS_ALLOWANCE):
        return _recurs(rows.keys[:old], 0, old)  # A second copy of a table holds each row once.
    repeats = _old_rows(rows.keys[:old], SHORT_CYCLE)
    return is_full and repeats >= SHORT_CYCLE_REPEATS and rows.ages[repeats] >= SHORT_CYCLE_ALLOWANCE


@native
def _words(table: Records, tokens: Integers) -> int:
    """Literals such as `null` count only beside other words."""
    for token in tokens:
        if table[token]["kinds"] & BITS.letter:
            return len(word_buckets(table, tokens))
    return 0


@native
def _read_rows(table: Records, tokens: Integers) -> Rows:
    """The indexed rows in which `tokens` end."""
    keys, ages = np.zeros(len(tokens), np.int64), np.zeros(len(tokens), np.int64)
    first, key = len(tokens), _LINE_START
    for place, token in enumerate(tokens):
        key = _next_key(key, token, table[token])
        if table[token]["kinds"] & BITS.newline:
            if key >= 0:
                first -= 1
                keys[first], ages[first] = key, len(tokens) - 1 - place
            elif key == _NO_ROW:
                first = len(tokens)
            key = _LINE_START
    return Rows(keys[first:], ages[first:])


@native
def _next_key(key: int, token: int, known: Record) -> int:
    if key >= 0:
        return extend_key(key, token)
    if key == _NO_ROW or (key == _LINE_START and known.kinds & BITS.letter):
        return _NO_ROW
    if key != _LINE_START and known.kinds & BITS.delimiter:
        return token
    may_pad = key == _LINE_START or known.kinds & (BITS.number | BITS.space)
    return max(key - int(known.digits), _NO_ROW) if may_pad else _NO_ROW


@native
def _old_rows(keys: Integers, within: int) -> int:
    """How many of the latest rows each repeat one of the `within` before them."""
    old = 0
    while _recurs(keys, old, within):
        old += 1
    return old


@native
def _recurs(keys: Integers, row: int, within: int) -> bool:
    for other in keys[row + 1 : row + 1 + within]:  # noqa: SIM110 - numba cannot compile `any`
        if other == keys[row]:
            return True
    return False

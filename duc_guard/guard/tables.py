"""Sees a table or a CSV file repeat its rows under a rising index, as in `| 18 | Brie | France |`.

Schedules and truth tables do so too, and there the index is the content. So the allowances are generous.
"""

from duc_guard.guard.droughts import QUOTE_SLACK, Drought
from duc_guard.guard.history import NO_KEY, REACH, age_of, at, token_at, tokens_since
from duc_guard.guard.native import Record, Records, native
from duc_guard.guard.phrases import KEY_BASE, KEY_MODULUS, LABELS_ALLOWANCE
from duc_guard.guard.vocabulary import BITS

INDEX_DIGITS = 3  # A year is content.
FULL_WORDS, FULL_VALUES = 2, 3  # A row with fewer words, or fewer words and numbers, is a label.
SHORT_CYCLE, SHORT_CYCLE_REPEATS = 2, 4  # In rows.
SHORT_CYCLE_ALLOWANCE, LABEL_ROWS_ALLOWANCE = 128, 2048

# `row_keys` holds a hash of the row after its index. Before that it counts down by the digits of the index.
_LINE_START, _NO_ROW = NO_KEY, NO_KEY - INDEX_DIGITS - 1


@native
def follow_table(table: Records, history: Record, index: int) -> Drought:
    """The drought among indexed rows, which is stuck only at the end of a row."""
    token = token_at(table, history, index)
    key = _LINE_START if _ends_line(table, history, index - 1) else int(history.row_keys[at(index - 1)])
    history.row_keys[at(index)] = key = _next_key(key, token, table[token])
    distance = age_of(history.row_keys, index - 1, key, REACH - 1) + 1 if key >= 0 else 0
    length = tokens_since(history.row_droughts, index, key == _NO_ROW or distance == REACH)
    due = length >= SHORT_CYCLE_ALLOWANCE and _ends_row(table, history, index)
    return Drought(length, distance % REACH, False, due and _is_stuck(table, history, index, length))


@native
def _next_key(key: int, token: int, known: Record) -> int:
    if key >= 0:
        return (key * KEY_BASE + token) % KEY_MODULUS
    if key == _NO_ROW or (key == _LINE_START and known.kinds & BITS.letter):
        return _NO_ROW
    if key != _LINE_START and known.kinds & BITS.delimiter:
        return token
    may_pad = key == _LINE_START or known.kinds & (BITS.number | BITS.space)
    return max(key - int(known.digits), _NO_ROW) if may_pad else _NO_ROW


@native
def _is_stuck(table: Records, history: Record, index: int, length: int) -> bool:
    words, numbers = _words_and_numbers(table, history, index)
    is_full = words >= FULL_WORDS and words + numbers >= FULL_VALUES
    ends = [end for end in range(index, index - length, -1) if _ends_row(table, history, end)]
    if not words or (len(ends) < QUOTE_SLACK * history.listed_items and length < REACH):
        return False
    rows = [history.row_keys[at(end)] for end in ends]
    if length >= (LABELS_ALLOWANCE if is_full else LABEL_ROWS_ALLOWANCE):
        return rows.count(rows[0]) > 1  # A second copy of a table holds each row once.
    repeats = 0
    while rows[repeats] in rows[repeats + 1 : repeats + 1 + SHORT_CYCLE]:
        repeats += 1
    return is_full and repeats >= SHORT_CYCLE_REPEATS and index - ends[repeats] >= SHORT_CYCLE_ALLOWANCE


@native
def _words_and_numbers(table: Records, history: Record, end: int) -> tuple[int, int]:
    words = numbers = 0
    for index in range(end, end - REACH, -1):
        if history.row_keys[at(index)] < 0:
            break
        own, before = _kinds(table, history, index), _kinds(table, history, index - 1)
        words += own & BITS.letter != 0 and not (own & BITS.glued and before & BITS.letter)
        numbers += own & ~before & BITS.number != 0
    return words, numbers


@native
def _ends_row(table: Records, history: Record, index: int) -> bool:
    return history.row_keys[at(index)] >= 0 and _ends_line(table, history, index)


@native
def _ends_line(table: Records, history: Record, index: int) -> bool:
    return _kinds(table, history, index) & BITS.newline != 0


@native
def _kinds(table: Records, history: Record, index: int) -> int:
    return int(table[token_at(table, history, index)]["kinds"])

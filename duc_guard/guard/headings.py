"""Tells whether a number before a colon or a dash is a counter, as in `Step 4:`, or is the content."""

from duc_guard.guard.history import REACH, at, kinds_at
from duc_guard.guard.native import Record, Records, native
from duc_guard.guard.spans import read_numbers, span
from duc_guard.guard.vocabulary import BITS

DATE_WIDTH = 4


@native
def note_heading(table: Records, history: Record, index: int) -> None:
    """Stores whether the token is a colon or a dash whose number is no counter."""
    kinds = kinds_at(table, history, index)
    is_mark = kinds & BITS.marker != 0 and kinds & (BITS.colon | BITS.spaced) != 0
    history.content_marks[at(index)] = (
        is_mark
        and kinds_at(table, history, index - 1) & BITS.number != 0
        and (_is_date(table, history, index - 1) or not _counts(table, history, index - 1))
    )


@native
def _is_date(table: Records, history: Record, last: int) -> bool:
    """Such as `2016`, `2016-17`, `9:30` or `1.2.3`."""
    width = 0
    for token in span(table, history, last, DATE_WIDTH + 1):
        known: Record = table[token]
        width = 0 if known.kinds & (BITS.letter | BITS.space | BITS.spaced) else width
        width += max(known.digits, min(width, 1))
    return width >= DATE_WIDTH


@native
def _counts(table: Records, history: Record, last: int) -> bool:
    """Whether the number begins a count, or is within one of an earlier number, unlike that of `Line 58:`."""
    values = read_numbers(table, span(table, history, last, min(last + 1, REACH))).values
    gap = values[-1]
    for other in values[:-1]:
        gap = min(gap, abs(other - values[-1]))
    return bool(gap <= 1)

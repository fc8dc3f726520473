"""Turns the latest tokens into a key, which is equal where the reply says the same thing.

A key covers the current line, sentence or list item only, which drops the counter before it.
So `17. Leek` equals `18. Leek`, and items match in any order, while `7 x 3 = 21` keeps its numbers.
"""

from typing import NamedTuple

import numpy as np

from duc_guard.guard.allowances import allowance
from duc_guard.guard.context import (
    Context,
    at_pause,
    between_sentences,
    cuts,
    ends_item,
    in_counter,
    kinds_of,
    read_context,
    short_items,
)
from duc_guard.guard.flags import CONTEXT, Flags, before, holds, latest, now, some
from duc_guard.guard.headings import note_heading
from duc_guard.guard.history import KEY_BASE, KEY_MODULUS, at, recent_tokens
from duc_guard.guard.native import Integers, Record, Records, native
from duc_guard.guard.vocabulary import Kinds

WORDS_KEY = 8  # Key length among words. Numbers recur by chance, so their keys use the whole context.
ECHO_COPIES = 4

_LINE_COUNTED, _LAST_LINE_COUNTED, _FENCED = 1, 2, 4  # The bits of a layout.
_MULTIPLIERS = np.array([pow(KEY_BASE, 7 * age + 3, KEY_MODULUS) for age in range(CONTEXT)])


class Phrase(NamedTuple):
    key: int
    key_length: int
    shape_key: int  # Blind to numbers and spelling; for comparison with the prompt.
    undecided: bool  # Part of what may turn out to be a list counter.
    separator: bool  # Between two sentences, where a change says nothing new.
    trailing_separators: int
    wordy: bool
    figures: bool  # Near words, but with none in its shape key.
    prose: bool
    allowance: int
    at_boundary: bool  # The token ends a line or a sentence.
    ends_item: bool
    short_items: bool
    at_pause: bool
    echo: bool  # A word that the context already holds three times, with no numbers to vary it.


@native
def read_phrase(table: Records, history: Record, index: int) -> Phrase:
    recent = recent_tokens(table, history, index, CONTEXT + 2)
    note_heading(table, history, index)
    own = kinds_of(table, history, index, recent)
    layout = int(history.layouts[at(index - 1)])
    inline_list = layout & (_LINE_COUNTED | _LAST_LINE_COUNTED) == _LINE_COUNTED
    context = read_context(own, inline_list)
    history.layouts[at(index)] = layout = _next_layout(layout, own, context)
    starts = cuts(own, context)
    length = min(latest(starts) + 1, WORDS_KEY if context.wordy or context.symbols else CONTEXT)
    return Phrase(
        # Any letter may count a list.
        key=0 if now(own.initial & starts) else _key(table, recent, length, own, context.prose),
        key_length=length,
        shape_key=shape_key(table, recent, 0),
        undecided=in_counter(own, context),
        separator=between_sentences(own, context),
        trailing_separators=latest(~own.separator),
        wordy=context.wordy,
        figures=WORDS_KEY <= latest(own.letter) < CONTEXT,
        prose=context.prose,
        allowance=allowance(own, context, recent, layout & _FENCED != 0),
        at_boundary=now(context.boundary),
        ends_item=ends_item(own, context),
        short_items=short_items(own, context),
        at_pause=at_pause(own, context),
        echo=now(context.starts_word) and not some(own.number) and _copies(table, recent) >= ECHO_COPIES,
    )


@native
def _next_layout(layout: int, own: Kinds[Flags], context: Context) -> int:
    layout ^= _FENCED * now(own.fence)
    layout |= _LINE_COUNTED * now(context.marker & before(own.number))
    if now(own.newline & ~before(own.newline)):  # Blank lines are skipped.
        return layout & _FENCED | (_LAST_LINE_COUNTED if layout & _LINE_COUNTED else 0)
    return layout


@native
def _key(table: Records, recent: Integers, length: int, own: Kinds[Flags], prose: bool) -> int:
    key = 0
    for age in range(length):
        meaning = recent[age] if holds(own.number, age) else table[recent[age]]["shape"]
        if prose and holds(own.separator, age):
            meaning = len(table) - 1
        key += (meaning + 1) * _MULTIPLIERS[age]
    return key % KEY_MODULUS


@native
def shape_key(table: Records, newest_first: Integers, skip: int) -> int:
    key = 0
    for age in range(WORDS_KEY):
        key += table[newest_first[skip + age]]["shape"] * _MULTIPLIERS[age]
    return key % KEY_MODULUS


@native
def _copies(table: Records, recent: Integers) -> int:
    copies = 0
    for age in range(CONTEXT):
        copies += table[recent[age]]["shape"] == table[recent[0]]["shape"]
    return copies

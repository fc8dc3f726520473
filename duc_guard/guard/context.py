"""Finds the counters, sentences and list items among the latest tokens, from their kinds alone."""

from typing import NamedTuple

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from duc_guard.guard.counters import (
    LINE_START,
    continues,
    counter_marks,
    escaped_breaks,
    in_numerals,
    just_after,
    may_start_item,
)
from duc_guard.guard.flags import Flags, before, count, earlier, holds, latest, newest, now, some
from duc_guard.guard.history import at
from duc_guard.guard.native import Integers, Record, Records, native
from duc_guard.guard.vocabulary import BITS, KIND_COUNT, Kinds

COUNTER_TOKENS = 12  # As in `1.2.1.15.`, with a token for each digit.
WORD_NEARBY = 24
LIST_COMMAS, LIST_LINES = 5, 3  # So many in a sentence, or in the context, make it a list.
_NUMBER, _SPACED = Kinds._fields.index("number"), Kinds._fields.index("spaced")


class Context(NamedTuple):
    wordy: bool
    symbols: bool
    prose: bool
    comma_list: bool
    starts_word: Flags
    marker: Flags  # Can end a counter.
    after_marker: Flags
    after_result: Flags
    gap: Flags  # A space between a counter and its item.
    after_counter: Flags
    numeric: Flags
    boundary: Flags  # Ends a line or a sentence.
    comma: Flags


@native
def kinds_of(table: Records, history: Record, index: int, recent: Integers) -> Kinds[Flags]:
    """Of the `recent` tokens, which go back from `index`. Numerals are read as digits.

    A mark after a number that is the content is no `marker`.
    """
    # Unless a draft was rejected, the history holds those of the token before.
    for age in range(0 if history.kinds_index == index - 1 else len(recent) - 1, -1, -1):
        own = table[recent[age]]["kinds"] & ~(BITS.marker * history.content_marks[at(index - age)])
        for kind in range(KIND_COUNT):
            history.kinds[kind] = (history.kinds[kind] << 1 | own >> kind & 1) & newest(len(recent))
    history.kinds_index = index

    numerals = in_numerals(Kinds(*to_fixed_tuple(history.kinds, KIND_COUNT)))
    flags = np.zeros(KIND_COUNT, np.int64)
    for kind in range(KIND_COUNT):
        flags[kind] = history.kinds[kind] & ~numerals
    flags[_NUMBER] |= numerals
    flags[_SPACED] = history.kinds[_SPACED]
    return Kinds(*to_fixed_tuple(flags, KIND_COUNT))


@native
def read_context(own: Kinds[Flags], inline_list: bool) -> Context:
    """`inline_list` is whether this line, unlike the last, has had a counter: more may follow on it."""
    letter, number, newline = own.letter, own.number, own.newline
    wordy = latest(own.word | (letter & ~before(letter | number))) < WORD_NEARBY
    indented = own.space & ~newline & (before(newline) | (before(own.space) & earlier(own.space)))

    # A number that ends a sentence and its line is a result, and no counter.
    line_has_words = latest(letter) <= latest(before(newline))
    result = newline & (own.stop | before(own.stop)) if line_has_words else 0
    markers, first_on_line = counter_marks(own, inline_list)
    after_marker = just_after(own, markers & before(number | own.initial))
    markers &= ~(result | newline)
    gap = after_marker & own.space & ~newline
    starts_word = letter & ~own.glued
    items = may_start_item(own, starts_word, just_after(own, first_on_line) if wordy else 0, some(indented))

    after_figure = before(own.hundreds) | (before(number) & ~own.marker)
    after_initial = before(own.initial) & (~before(own.glued) | ~earlier(letter))  # as in `U.S.`
    after_letter = before(letter | own.glued)  # A letter may be split into bytes.
    boundary = newline | escaped_breaks(own) | (own.stop & ((after_letter & ~after_initial) | after_figure))
    comma = own.comma & after_letter
    call = own.bracket & ~own.marker & ~own.spaced & before(letter)  # as in `forward(100)`
    return Context(
        wordy=wordy,
        symbols=not some(letter | number),
        prose=wordy and count(own.code | indented | call) <= 1,
        comma_list=count(comma & newest(latest(boundary & ~1))) >= LIST_COMMAS,
        starts_word=starts_word,
        marker=markers,
        after_marker=after_marker,
        after_result=after_marker & result,
        gap=gap,
        after_counter=(after_marker & items) | (before(gap) & starts_word),
        numeric=number | (markers & before(number)),
        boundary=boundary,
        comma=comma,
    )


@native
def cuts(own: Kinds[Flags], context: Context) -> Flags:
    """The tokens that begin a line, a sentence or a list item."""
    found = context.after_counter
    if context.wordy:
        after_item = before(context.comma) & context.starts_word
        found |= before(own.newline) | (before(own.stop) & ~continues(own)) | after_item
    if context.prose:
        found |= before(own.separator) & earlier(own.separator) & own.letter
    return found & ~context.after_result


@native
def in_counter(own: Kinds[Flags], context: Context) -> bool:
    """Whether the token is part of what may turn out to be a list counter."""
    large = now(before(own.hundreds) | earlier(own.hundreds)) or latest(~before(own.number)) >= 3
    ends_sentence = now(own.stop) and large and latest(own.newline & ~1) >= LINE_START
    bracketed = own.initial & before(own.bracket) & earlier(own.newline)
    lettering = bracketed | (
        context.marker & ((before(own.initial) & earlier(own.newline)) | before(bracketed))
    )
    counting = 0 < latest(~context.numeric) < COUNTER_TOKENS and not ends_sentence
    return counting or now(lettering | (context.gap & ~context.after_counter))


@native
def between_sentences(own: Kinds[Flags], context: Context) -> bool:
    """Whether the token only adds to what separates two sentences of prose, or ends `Example 5:`."""
    adds = own.separator & before(own.separator) & ~context.after_result
    headings = own.newline & just_after(own, own.colon) & context.after_marker
    # Where headings stand close, as in a blank form or a `switch`, their numbers are the content.
    return context.prose and (now(adds) or (now(headings) and count(headings) == 1))


@native
def ends_item(own: Kinds[Flags], context: Context) -> bool:
    """Whether the token ends a line, a sentence or a list item."""
    ends = context.boundary | context.comma if context.comma_list else context.boundary
    return now(ends) and not holds(ends | own.space, 1)


@native
def short_items(own: Kinds[Flags], context: Context) -> bool:
    breaks = (own.newline & ~before(own.space)) | escaped_breaks(own)
    return context.comma_list or count(breaks) >= LIST_LINES


@native
def at_pause(own: Kinds[Flags], context: Context) -> bool:
    """Whether the token ends a clause or an item, or the text has none: a good place to turn."""
    pause = context.boundary | context.comma | (own.stop if context.prose else 0)
    return now(pause) or not some(pause)

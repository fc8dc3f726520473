"""Finds the counters, sentences and list items among the latest tokens, from their kinds alone."""

from typing import NamedTuple

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from duc_guard.guard.flags import CONTEXT, Flags, before, count, earlier, holds, latest, newest, now, some
from duc_guard.guard.history import at
from duc_guard.guard.native import Integers, Record, Records, native
from duc_guard.guard.vocabulary import BITS, KIND_COUNT, Kinds

COUNTER_TOKENS = 12  # As in `1.2.1.15.`, with a token for each digit.
LINE_START = 8  # A counter of three digits or more ends this close to the start of its line.
COUNTER_DIGITS, NUMERAL_TOKENS, HEADING_TOKENS = 3, 4, 3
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

    numerals = _in_numerals(Kinds(*to_fixed_tuple(history.kinds, KIND_COUNT)))
    flags = np.zeros(KIND_COUNT, np.int64)
    for kind in range(KIND_COUNT):
        flags[kind] = history.kinds[kind] & ~numerals
    flags[_NUMBER] |= numerals
    flags[_SPACED] = history.kinds[_SPACED]
    return Kinds(*to_fixed_tuple(flags, KIND_COUNT))


@native
def _in_numerals(own: Kinds[Flags]) -> Flags:
    """A first `I`, `V` or `X` stays a letter, which can count a list too."""
    first, glued = own.numeral & (own.spaced | ~before(own.letter)), own.numeral & ~own.spaced
    rest = 0
    for _ in range(NUMERAL_TOKENS - 1):
        rest = glued & before(first | rest)
    numerals = (first & ~own.initial) | rest
    after_word = (own.spaced & before(own.letter)) | (before(own.space & ~own.newline) & earlier(own.letter))
    leading = own.number & ~before(own.number) & ~after_word  # `May 3rd` is a date.
    return numerals | (own.ordinal & (before(numerals) | _past_digits(before(leading), own.number)))


@native
def read_context(own: Kinds[Flags], inline_list: bool) -> Context:
    """`inline_list` is whether this line, unlike the last, has had a counter: more may follow on it."""
    letter, number, newline = own.letter, own.number, own.newline
    wordy = latest(own.word | (letter & ~before(letter | number))) < WORD_NEARBY
    indented = own.space & ~newline & (before(newline) | (before(own.space) & earlier(own.space)))

    # A number that ends a sentence and its line is a result, and no counter.
    line_has_words = latest(letter) <= latest(before(newline))
    result = newline & (own.stop | before(own.stop)) if line_has_words else 0
    markers, first_on_line = _markers(own, inline_list)
    after_marker = _just_after(own, markers & before(number | own.initial))
    markers &= ~(result | newline)
    gap = after_marker & own.space & ~newline
    starts_word = letter & ~own.glued
    items = _may_start_item(own, starts_word, _just_after(own, first_on_line) if wordy else 0, some(indented))

    after_figure = before(own.hundreds) | (before(number) & ~own.marker)
    after_initial = before(own.initial) & (~before(own.glued) | ~earlier(letter))  # as in `U.S.`
    after_letter = before(letter | own.glued)  # A letter may be split into bytes.
    boundary = newline | _escaped_breaks(own) | (own.stop & ((after_letter & ~after_initial) | after_figure))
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
def _just_after(own: Kinds[Flags], marks: Flags) -> Flags:
    """The tokens that hold what follows these marks. Large vocabularies join a mark to its line break."""
    joined = own.newline & ~own.space
    return (marks & joined) | before(marks & ~joined)


@native
def _markers(own: Kinds[Flags], inline_list: bool) -> tuple[Flags, Flags]:
    """The tokens that can end a counter, and those that follow a number with which a line begins.

    A bracket ends one in `[12]`, but not in `x[12]` or `[09:30]`. A dash does only at the start of a line,
    or after its first word, as in `Day 12 -`. Nothing does after a name such as `x12` or `PORT_12`,
    except for a label that begins a line at the margin, such as `Q12`. A full stop within a sentence ends one
    in `1. Leek 2. Leek`, but not in `It is 2. It is 3.`
    """
    opens = own.bracket & ~own.marker & ~before(own.letter)
    margin = own.newline | ((opens | own.separator) & before(own.newline))
    inner_margin = _inner_margins(own)
    heading = own.letter & before(margin)
    name = (own.name | (own.letter & ((own.spaced & before(own.space)) | ~heading))) & ~inner_margin
    for _ in range(HEADING_TOKENS - 1):
        heading |= own.glued & before(heading)
    in_brackets = _past_digits(before(opens), own.number)
    first_on_line = _past_digits(before(margin), own.number)
    headed = _past_digits(before(heading | (own.space & before(heading))), own.number)
    named = _past_digits(before(name) & own.number & ~own.spaced, own.number)
    ends = own.marker & (~own.bracket | in_brackets) & ~named & (~own.spaced | first_on_line | headed)
    if not inline_list:
        text, space = (own.letter | own.code) & ~(own.newline | inner_margin), own.space & ~own.newline
        in_sentence = _past_digits(before(text | (space & before(text))) & own.number, own.number)
        ends &= ~(own.stop & in_sentence & ~headed)
    return ends, first_on_line & before(own.number)


@native
def _inner_margins(own: Kinds[Flags]) -> Flags:
    """Where the reader sees a line begin, as in `<p>1.`, `> 1.` or a JSON string."""
    in_tag = own.opens_tag | own.tag
    in_tag = before(in_tag | before(in_tag) | earlier(in_tag))
    return (own.closes_tag & ~own.spaced & (in_tag | before(own.newline))) | _escaped_breaks(own)


@native
def _escaped_breaks(own: Kinds[Flags]) -> Flags:
    return own.escape & own.letter & (own.code | before(own.escape & ~own.letter))


@native
def _past_digits(starts: Flags, number: Flags) -> Flags:
    follows = starts
    for _ in range(COUNTER_DIGITS):
        follows = starts | before(follows & number)
    return follows


@native
def _may_start_item(own: Kinds[Flags], starts_word: Flags, leading: Flags, indented: bool) -> Flags:
    """The less sure a number is to be a counter, the less may follow it."""
    after_stop, after_colon = _just_after(own, own.stop), _just_after(own, own.colon)
    attached = ~own.spaced & (own.number | after_stop)  # as in `1.5` and `1.txt`
    words = after_stop | starts_word
    if indented:
        leading &= ~after_colon  # A mapping's keys are content.
    else:
        opener = (own.separator & ~own.space) | (own.punctuation & after_colon)
        for age in range(LINE_START):
            words |= opener & (own.newline & newest(CONTEXT)) >> age
    return (leading & ~attached) | (words & ~_continues(own))


@native
def _continues(own: Kinds[Flags]) -> Flags:
    return own.number | own.glued  # as in `1.5` and `self.x`


@native
def cuts(own: Kinds[Flags], context: Context) -> Flags:
    """The tokens that begin a line, a sentence or a list item."""
    found = context.after_counter
    if context.wordy:
        after_item = before(context.comma) & context.starts_word
        found |= before(own.newline) | (before(own.stop) & ~_continues(own)) | after_item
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
    headings = own.newline & _just_after(own, own.colon) & context.after_marker
    # Where headings stand close, as in a blank form or a `switch`, their numbers are the content.
    return context.prose and (now(adds) or (now(headings) and count(headings) == 1))


@native
def ends_item(own: Kinds[Flags], context: Context) -> bool:
    """Whether the token ends a line, a sentence or a list item."""
    ends = context.boundary | context.comma if context.comma_list else context.boundary
    return now(ends) and not holds(ends | own.space, 1)


@native
def short_items(own: Kinds[Flags], context: Context) -> bool:
    breaks = (own.newline & ~before(own.space)) | _escaped_breaks(own)
    return context.comma_list or count(breaks) >= LIST_LINES


@native
def at_pause(own: Kinds[Flags], context: Context) -> bool:
    """Whether the token ends a clause or an item, or the text has none: a good place to turn."""
    pause = context.boundary | context.comma | (own.stop if context.prose else 0)
    return now(pause) or not some(pause)

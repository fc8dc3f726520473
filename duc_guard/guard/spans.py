"""Reads a span of tokens, oldest first, as words and numbers, however the tokenizer splits them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from duc_guard.guard.history import REACH, WORD_BUCKETS, extend_key, kinds_at, recent_tokens
from duc_guard.guard.native import Integers, Record, Records, native
from duc_guard.guard.vocabulary import BITS, NUMBER_DIGITS

NUMBER_MODULUS = 10**NUMBER_DIGITS
SINGLE_LETTERS = 0  # Their bucket.


class Numbers(NamedTuple):
    values: Integers
    digits: Integers  # Exact up to `NUMBER_DIGITS`.
    frames: Integers  # A key of what stands between each number and the one before it.
    in_stamp: NDArray[np.bool_]  # Part of a time of day that no word precedes on its line.


@native
def span(table: Records, history: Record, last: int, length: int) -> Integers:
    return recent_tokens(table, history, last, length)[::-1].copy()


@native
def line_to(table: Records, history: Record, last: int) -> Integers:
    length = 1
    while length < REACH and not kinds_at(table, history, last - length) & BITS.newline:
        length += 1
    return span(table, history, last, length)


@native
def word_buckets(table: Records, tokens: Integers) -> Integers:
    buckets, count, letters = np.zeros(len(tokens), np.int64), 0, 0
    for place in range(len(tokens)):
        token: Record = table[tokens[place]]
        letters += token.letters
        if letters and (place + 1 == len(tokens) or not table[tokens[place + 1]]["kinds"] & BITS.glued):
            alone = token.kinds & BITS.initial and letters == token.letters
            buckets[count] = SINGLE_LETTERS if alone else letters % WORD_BUCKETS
            count, letters = count + 1, 0
    return buckets[:count]


@native
def read_numbers(table: Records, tokens: Integers) -> Numbers:
    values, digits, frames = np.zeros((3, len(tokens)), np.int64)
    in_stamp = np.zeros(len(tokens), np.bool_)
    count, last, joint, after_word = 0, 0, 0, False  # `joint` is the kinds of a token that follows a number.
    for token in tokens:
        known: Record = table[token]
        if known.kinds & BITS.number:
            attached = not known.kinds & BITS.spaced
            if attached and not after_word and joint & BITS.colon:
                in_stamp[count - 1] = in_stamp[count] = True
            elif attached and joint & BITS.stop:  # A fraction of a second.
                in_stamp[count] = in_stamp[count - 1]
            count += not (attached and last & BITS.number)
            shifted = values[count - 1] * 10 ** np.int64(known.digits)
            values[count - 1] = (shifted + known.value) % NUMBER_MODULUS
            digits[count - 1] += known.digits
        elif not (known.kinds & BITS.space or (known.kinds & BITS.ordinal and last & BITS.number)):
            frames[count] = extend_key(frames[count], token)
        after_word = (after_word or known.kinds & BITS.word != 0) and not known.kinds & BITS.newline
        joint = known.kinds if last & BITS.number else 0
        last = known.kinds
    return Numbers(values[:count], digits[:count], frames[:count], in_stamp[:count])

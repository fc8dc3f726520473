"""Reads a span of tokens, oldest first, as words and numbers, however the tokenizer splits them."""

from typing import NamedTuple

import numpy as np

from duc_guard.guard.history import WORD_BUCKETS, extend_key, recent_tokens
from duc_guard.guard.native import Integers, Record, Records, native
from duc_guard.guard.vocabulary import BITS, NUMBER_DIGITS

NUMBER_MODULUS = 10**NUMBER_DIGITS
SINGLE_LETTERS = 0  # Their bucket.


class Numbers(NamedTuple):
    values: Integers
    digits: Integers  # Exact up to `NUMBER_DIGITS`.
    frames: Integers  # A key of what stands between each number and the one before it.


@native
def span(table: Records, history: Record, last: int, length: int) -> Integers:
    return recent_tokens(table, history, last, length)[::-1].copy()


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
    count, in_number = 0, False
    for token in tokens:
        known: Record = table[token]
        is_number = known.kinds & BITS.number != 0
        if is_number:
            count += not in_number or known.kinds & BITS.spaced != 0
            shifted = values[count - 1] * 10 ** np.int64(known.digits)
            values[count - 1] = (shifted + known.value) % NUMBER_MODULUS
            digits[count - 1] += known.digits
        elif not known.kinds & BITS.space:
            frames[count] = extend_key(frames[count], token)
        in_number = is_number
    return Numbers(values[:count], digits[:count], frames[:count])

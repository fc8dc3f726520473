"""Remembers what a prompt repeats, which a reply may copy, and the items and words that it offers."""

import numpy as np

from duc_guard.guard.history import QUOTE_BUCKETS, WORD_BUCKETS
from duc_guard.guard.native import Integers, Record, Records, entry, native
from duc_guard.guard.phrases import WORDS_KEY, shape_key
from duc_guard.guard.vocabulary import BITS

MIN_COPIES = 3  # The gate allows two copies of anything.
COUNTER_END = 6  # The most tokens from the start of a line to the end of its counter, as in `Review 12:`.
_SINGLE_LETTERS = 0  # Their bucket. Any prompt may be answered with them, as in a quiz's key.


def remember_prompt(table: Records, histories: Records, slot: int, prompt: Integers) -> None:
    keys = _shape_keys(table, prompt[::-1].copy())
    keys.sort()
    _remember(table, histories, slot, prompt, keys)


@native
def prompt_copies(history: Record, key: int) -> int:
    """How often the prompt holds the phrase with this shape key, if it repeats it; otherwise 0."""
    bucket = key % QUOTE_BUCKETS
    return int(history.quote_copies[bucket]) if history.quote_keys[bucket] == key else 0


@native
def in_prompts_words(table: Records, history: Record, tokens: Integers) -> bool:
    """Whether `tokens` have words, and the prompt holds each. A long prompt may seem to hold more."""
    buckets = _word_buckets(table, tokens)
    for bucket in buckets:
        if bucket != _SINGLE_LETTERS and not history.prompt_words[bucket]:
            return False
    return len(buckets) > 0


@native
def _word_buckets(table: Records, tokens: Integers) -> Integers:
    buckets, count, letters = np.zeros(len(tokens), np.int64), 0, 0
    for place in range(len(tokens)):
        token: Record = table[tokens[place]]
        letters += token.letters
        if letters and (place + 1 == len(tokens) or not table[tokens[place + 1]]["kinds"] & BITS.glued):
            alone = token.kinds & BITS.initial and letters == token.letters
            buckets[count] = _SINGLE_LETTERS if alone else letters % WORD_BUCKETS
            count, letters = count + 1, 0
    return buckets[:count]


@entry
def _shape_keys(table: Records, newest_first: Integers) -> Integers:
    keys = np.zeros(max(len(newest_first) - WORDS_KEY + 1, 0), np.int64)
    for skip in range(len(keys)):
        keys[skip] = shape_key(table, newest_first, skip)
    return keys


@entry
def _remember(table: Records, histories: Records, slot: int, prompt: Integers, sorted_keys: Integers) -> None:
    history: Record = histories[slot]
    history.listed_items = _list_items(table, prompt)
    for bucket in _word_buckets(table, prompt):
        history.prompt_words[bucket] = True
    copies = 0
    for place in range(len(sorted_keys)):
        key = sorted_keys[place]
        copies = copies + 1 if key == sorted_keys[max(place - 1, 0)] else 1
        bucket = key % QUOTE_BUCKETS
        if copies >= max(MIN_COPIES, history.quote_copies[bucket]):  # The most repeated wins a bucket.
            history.quote_keys[bucket], history.quote_copies[bucket] = key, copies


@native
def _list_items(table: Records, prompt: Integers) -> int:
    """The lines that begin with a counter, an index or a bullet."""
    items, since_newline, previous = 0, len(prompt) + COUNTER_END, 0
    for token in prompt:
        kinds = table[token]["kinds"]
        after_number = previous & (BITS.number | BITS.numeral)
        if after_number and kinds & (BITS.marker | BITS.delimiter) and since_newline < COUNTER_END - 1:
            items += 1
        if previous & BITS.newline and kinds & BITS.separator and not kinds & BITS.space:
            items += 1
        since_newline, previous = 0 if previous & BITS.newline else since_newline + 1, kinds
    return items

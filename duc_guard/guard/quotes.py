"""Remembers what a prompt repeats, which a reply may copy, and the items and words that it offers."""

import numpy as np

from duc_guard.guard.history import QUOTE_BUCKETS, WORD_BUCKETS
from duc_guard.guard.native import Integers, Record, Records, entry, native
from duc_guard.guard.phrases import WORDS_KEY, shape_key
from duc_guard.guard.vocabulary import BITS

MIN_COPIES = 3  # The gate allows two copies of anything.
COUNTER_END = 6  # The most tokens from the start of a line to the end of its counter, as in `Review 12:`.


def remember_prompt(table: Records, histories: Records, slot: int, prompt: Integers) -> None:
    if len(prompt) >= WORDS_KEY:
        keys = _shape_keys(table, prompt[::-1].copy())
        keys.sort()
        _remember(table, histories, slot, prompt, keys)


@native
def prompt_copies(history: Record, key: int) -> int:
    """How often the prompt holds the phrase with this shape key, if it repeats it; otherwise 0."""
    bucket = key % QUOTE_BUCKETS
    return int(history.quote_copies[bucket]) if history.quote_keys[bucket] == key else 0


@native
def prompt_names(history: Record, letters: int) -> bool:
    """Whether the prompt holds the word with these `letters`. A long one may seem to hold more."""
    return bool(history.prompt_words[letters % WORD_BUCKETS])


@entry
def _shape_keys(table: Records, newest_first: Integers) -> Integers:
    keys = np.zeros(len(newest_first) - WORDS_KEY + 1, np.int64)
    for skip in range(len(keys)):
        keys[skip] = shape_key(table, newest_first, skip)
    return keys


@entry
def _remember(table: Records, histories: Records, slot: int, prompt: Integers, sorted_keys: Integers) -> None:
    history: Record = histories[slot]
    history.listed_items = _list_items(table, prompt)
    letters = 0
    for place in range(len(prompt)):
        letters += table[prompt[place]]["letters"]
        if place + 1 == len(prompt) or not table[prompt[place + 1]]["kinds"] & BITS.glued:
            history.prompt_words[letters % WORD_BUCKETS], letters = True, 0
    copies = 0
    for place in range(len(sorted_keys)):
        key = sorted_keys[place]
        copies = copies + 1 if key == sorted_keys[max(place - 1, 0)] else 1
        bucket = key % QUOTE_BUCKETS
        if copies >= max(MIN_COPIES, history.quote_copies[bucket]):  # The most repeated wins a bucket.
            history.quote_keys[bucket], history.quote_copies[bucket] = key, copies


@native
def _list_items(table: Records, prompt: Integers) -> int:
    """The lines that begin with a counter or a bullet."""
    items, since_newline, previous = 0, len(prompt) + COUNTER_END, 0
    for token in prompt:
        kinds = table[token]["kinds"]
        after_number = previous & (BITS.number | BITS.numeral)
        if after_number and kinds & BITS.marker and since_newline < COUNTER_END - 1:
            items += 1
        if previous & BITS.newline and kinds & BITS.separator and not kinds & BITS.space:
            items += 1
        since_newline, previous = 0 if previous & BITS.newline else since_newline + 1, kinds
    return items

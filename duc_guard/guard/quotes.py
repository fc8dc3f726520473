"""Remembers what a prompt repeats, which a reply may copy, and its items, words and numbers."""

import numpy as np

from duc_guard.guard.history import QUOTE_BUCKETS
from duc_guard.guard.native import Integers, Record, Records, entry, native
from duc_guard.guard.phrases import WORDS_KEY, shape_key
from duc_guard.guard.spans import NUMBER_MODULUS, SINGLE_LETTERS, read_numbers, word_buckets
from duc_guard.guard.vocabulary import BITS

MIN_COPIES = 3  # The gate allows two copies of anything.
COUNTER_END = 6  # The most tokens from the start of a line to the end of its counter, as in `Review 12:`.
REQUEST_TOKENS = 512  # Numbers further back in a prompt are seldom orders.
NUMBER_TOKENS = 5  # As in `100 more` or `twenty-five`.
QUOTE_SLACK = 2  # A prompt's copies are undercounted, and an answer to one of its items may take two lines.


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
def in_prompts_words(history: Record, buckets: Integers) -> bool:
    """Whether there are words, and the prompt holds each. A long prompt may seem to hold more.

    Any prompt may be answered with single letters, as in a quiz's key.
    """
    for bucket in buckets:
        if bucket != SINGLE_LETTERS and not history.prompt_words[bucket]:
            return False
    return len(buckets) > 0


@entry
def _shape_keys(table: Records, newest_first: Integers) -> Integers:
    keys = np.zeros(max(len(newest_first) - WORDS_KEY + 1, 0), np.int64)
    for skip in range(len(keys)):
        keys[skip] = shape_key(table, newest_first, skip)
    return keys


@entry
def _remember(table: Records, histories: Records, slot: int, prompt: Integers, sorted_keys: Integers) -> None:
    history: Record = histories[slot]
    request = prompt[-REQUEST_TOKENS:]
    history.allowed_items = QUOTE_SLACK * _list_items(table, prompt)
    history.allowed_count = max(history.allowed_items, QUOTE_SLACK * _highest_goal(table, request))
    history.asked_copies = asked_copies(table, request)
    for bucket in word_buckets(table, prompt):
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


@native
def asked_copies(table: Records, request: Integers) -> int:
    """The highest number in a phrase such as `20 times` or `twenty times`."""
    most = 0
    for place, token in enumerate(request):
        if table[token]["means_times"]:
            before, spelt = request[max(place - NUMBER_TOKENS, 0) : place], 0
            for word in before:
                spelt += 0 if table[word]["digits"] else table[word]["value"]
            most = max(most, spelt, _highest_goal(table, before))
    return most


@native
def _highest_goal(table: Records, tokens: Integers) -> int:
    """The highest number that may say how far to count. Years and serial numbers do not, unless round."""
    numbers, highest, value = read_numbers(table, tokens), 0, 0
    for place, written in enumerate(numbers.values):
        is_thousands = written == 0 and numbers.digits[place] == 3  # as in `5,000`
        value = 1000 * value % NUMBER_MODULUS if is_thousands else written
        if value < 1000 or value % 100 == 0:
            highest = max(highest, value)
    return highest

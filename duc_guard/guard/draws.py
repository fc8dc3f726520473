"""Tells draws from labels that the prompt names, such as `yes` and `no`, from a cycle of items."""

import numpy as np

from duc_guard.guard.history import age_of, at, total
from duc_guard.guard.native import Integers, Record, Records, native
from duc_guard.guard.quotes import in_prompts_words
from duc_guard.guard.spans import span, word_buckets

WINDOW = 256
LABEL_TOKENS = 10  # With what ends it, but not its counter.
FEWEST_DRAWS = 4
SHORT_PATTERN, LONGEST_PATTERN = 8, 32
# Draws that keep to a pattern, from the first one on or else later. Chance seldom does so for this long.
LIKELY_PATTERN, CERTAIN_PATTERN = 8, 32
CERTAIN_TURNS = 16  # Two that take turns. Unlike a run of one, skewed odds make that no likelier.


@native
def is_drawing(table: Records, history: Record, index: int) -> bool:
    """Whether the latest items are labels in no regular order."""
    draws = _latest_draws(table, history, index)
    count = len(draws) - 1  # The first may stand at the end of a heading.
    for period in range(1, LONGEST_PATTERN + 1):
        kept = 0
        while kept + period < count and draws[kept] == draws[kept + period]:
            kept += 1
        likely = period == 1 or (period <= SHORT_PATTERN and kept >= LIKELY_PATTERN)
        takes_turns = period == 2 and kept >= CERTAIN_TURNS and draws[0] != draws[1]
        if (likely and kept == count - period) or takes_turns or kept >= CERTAIN_PATTERN:
            return False
    return count >= FEWEST_DRAWS


@native
def _latest_draws(table: Records, history: Record, index: int) -> Integers:
    """The keys of whole items, newest first, as long as they are short and in the prompt's words."""
    draws, count = np.zeros(WINDOW, np.int64), 0
    end = index - age_of(history.item_ends, index, True, WINDOW)
    while end >= max(index - WINDOW + 1, 0):
        start = end - age_of(history.item_ends, end - 1, True, min(end, WINDOW))
        if not _is_label(table, history, start, end):
            break
        draws[count] = history.items[at(end)]
        count += 1
        end = start - 1
    return draws[:count]


@native
def _is_label(table: Records, history: Record, start: int, end: int) -> bool:
    tokens = span(table, history, end, end + 1 - start)
    is_short = total(history.spoken, end, len(tokens)) <= LABEL_TOKENS
    return is_short and in_prompts_words(history, word_buckets(table, tokens))

"""Sees a reply fill in one form without end, with numbers that only count, as in `"item31": "Brie"`.

Test data and counting rhymes do so too, but they stop where the prompt says.
"""

from typing import NamedTuple

from duc_guard.guard.allowances import DATA_ALLOWANCE
from duc_guard.guard.native import Integers, Record, Records, native
from duc_guard.guard.quotes import in_prompts_words
from duc_guard.guard.spans import Numbers, read_numbers, span, word_buckets

COUNTING_ALLOWANCE = 2048
FEWEST_ROUNDS, MOST_NUMBERS_IN_A_ROUND = 3, 64
HIGHEST_FREE_COUNT = 100  # Whatever the prompt says.
RECORD_WORDS = 10  # With its keys. A record that says this much is no placeholder.


class Counts(NamedTuple):
    """The numbers that rise from one round of a form to the next. All 0 if the others do not just stay."""

    lowest: int  # In the last round.
    indexed_records: int  # In all rounds, if the numbers are just one index.


@native
def counts_without_end(table: Records, history: Record, index: int, wordy: bool) -> bool:
    """Whether one form fills the allowance, and its counts are past every goal.

    With no words it must hold one number, as a citation does, since more make the row of a matrix.
    """
    tokens = span(table, history, index, COUNTING_ALLOWANCE)
    counts = _read_counts(table, tokens, MOST_NUMBERS_IN_A_ROUND if wordy else 1)
    return bool(counts.lowest > max(history.allowed_count, HIGHEST_FREE_COUNT))


@native
def repeats_records(table: Records, history: Record, index: int) -> bool:
    """Whether wordy JSON or XML records, of the model's own making, come again under a rising index."""
    tokens = span(table, history, index, DATA_ALLOWANCE)
    counts = _read_counts(table, tokens, MOST_NUMBERS_IN_A_ROUND)
    if counts.lowest <= history.allowed_items or not counts.indexed_records:
        return False
    words = word_buckets(table, tokens)
    return RECORD_WORDS * counts.indexed_records <= len(words) and not in_prompts_words(history, words[1:])


@native
def _read_counts(table: Records, tokens: Integers, longest_round: int) -> Counts:
    numbers = read_numbers(table, tokens)
    values = numbers.values
    for period in range(1, min((len(values) - 1) // FEWEST_ROUNDS, longest_round) + 1):
        if _steps_evenly(numbers, period):
            rising = lowest = steps = 0
            for place in range(len(values) - period, len(values)):
                step = values[place] - values[place - period]
                if step < 0:  # A countdown ends by itself.
                    return Counts(0, 0)
                if step:
                    lowest = min(lowest, values[place]) if rising else values[place]
                    rising, steps = rising + 1, steps + step
            # One index, in a cycle of n records, is n numbers that each rise by n.
            return Counts(lowest, len(values) * rising // period if steps == rising * rising else 0)
    return Counts(0, 0)


@native
def _steps_evenly(numbers: Numbers, period: int) -> bool:
    """The first number is left out, since the span may begin inside it."""
    values, frames = numbers.values, numbers.frames
    for place in range(len(values) - 1, 2 * period, -1):
        last = place - period
        step, last_step = values[place] - values[last], values[last] - values[last - period]
        if frames[place] != frames[last] or step != last_step:
            return False
    return True

"""Sees a reply fill in one form without end, with numbers that only count, as in `"item31": "Brie"`.

Test data and counting rhymes do so too, but they stop where the prompt says.
"""

from typing import NamedTuple

from duc_guard.guard.allowances import DATA_ALLOWANCE
from duc_guard.guard.history import kinds_at
from duc_guard.guard.native import Integers, Record, Records, native
from duc_guard.guard.quotes import in_prompts_words
from duc_guard.guard.spans import Numbers, line_to, read_numbers, span, word_buckets
from duc_guard.guard.vocabulary import BITS

COUNTING_ALLOWANCE = 2048
FEWEST_ROUNDS, MOST_NUMBERS_IN_A_ROUND = 3, 64
HIGHEST_FREE_COUNT = 100  # Whatever the prompt says.
STAMP_COUNT = 200  # Times say nothing of how many rounds there were, so they stand for this many.
CAPTION_WORDS = 2  # With fewer, the times are the content.
HEADING_WORDS, SECTION_WORDS = 2, 32  # A shorter section may be a planner's page, or a port's settings.
RECORD_WORDS = 10  # With its keys. A record that says this much is no placeholder.


class Counts(NamedTuple):
    """The numbers that rise from one round of a form to the next. All 0 if the others do not just stay."""

    rounds: int
    lowest: int  # In the last round.
    indexed_records: int  # In all rounds, if the numbers are just one index.


@native
def counts_without_end(table: Records, history: Record, index: int, wordy: bool) -> bool:
    """Whether one form fills the allowance, and its counts are past every goal.

    With no words it must be a citation, with one number, since more make the row of a matrix.
    """
    if not (wordy or kinds_at(table, history, index) & BITS.citation):
        return False
    tokens = span(table, history, index, COUNTING_ALLOWANCE)
    numbers, timed = read_numbers(table, tokens), False
    for place, in_stamp in enumerate(numbers.in_stamp):
        if in_stamp:  # A transcript's times rise unevenly.
            numbers.values[place], timed = 0, True
    counts = _read_counts(numbers, MOST_NUMBERS_IN_A_ROUND if wordy else 1)
    reached = counts.lowest
    if timed and counts.rounds:
        if not _has_own_words(table, history, tokens, CAPTION_WORDS * (counts.rounds - 1)):
            return False
        reached = reached or STAMP_COUNT
    return bool(reached > max(history.allowed_count, HIGHEST_FREE_COUNT))


@native
def repeats_records(table: Records, history: Record, index: int, drought: int) -> bool:
    """Whether wordy records or sections, of the model's own making, come again under a rising index."""
    kinds = kinds_at(table, history, index)
    if kinds & BITS.record and kinds & BITS.code:  # JSON or XML.
        length, fewest_words, goal = DATA_ALLOWANCE, RECORD_WORDS, history.allowed_items
    elif kinds & BITS.newline and _is_heading(table, line_to(table, history, index)):
        length, fewest_words, goal = drought, SECTION_WORDS, history.allowed_count
    else:
        return False
    tokens = span(table, history, index, length)
    counts = _read_counts(read_numbers(table, tokens), MOST_NUMBERS_IN_A_ROUND)
    if counts.lowest <= goal or not counts.indexed_records:
        return False
    return _has_own_words(table, history, tokens, fewest_words * counts.indexed_records)


@native
def _has_own_words(table: Records, history: Record, tokens: Integers, fewest: int) -> bool:
    """Whether there are so many words, not all from the prompt. The first may be cut."""
    words = word_buckets(table, tokens)
    return len(words) >= fewest and not in_prompts_words(history, words[1:])


@native
def _is_heading(table: Records, line: Integers) -> bool:
    """Such as `## Chapter 5` or `[Verse 5]`, but not `x = 5` or `print(5)`."""
    last = 0
    for token in line:
        kinds = table[token]["kinds"]
        if kinds & BITS.number:
            return last & BITS.letter != 0 and len(word_buckets(table, line)) <= HEADING_WORDS
        last = last if kinds & BITS.space else kinds
    return False


@native
def _read_counts(numbers: Numbers, longest_round: int) -> Counts:
    values = numbers.values
    for period in range(1, min((len(values) - 1) // FEWEST_ROUNDS, longest_round) + 1):
        if _steps_evenly(numbers, period):
            rising = lowest = steps = 0
            for place in range(len(values) - period, len(values)):
                step = values[place] - values[place - period]
                if step < 0:  # A countdown ends by itself.
                    return Counts(0, 0, 0)
                if step:
                    lowest = min(lowest, values[place]) if rising else values[place]
                    rising, steps = rising + 1, steps + step
            # One index, in a cycle of n records, is n numbers that each rise by n.
            indexed = len(values) * rising // period if steps == rising * rising else 0
            return Counts(len(values) // period, lowest, indexed)
    return Counts(0, 0, 0)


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

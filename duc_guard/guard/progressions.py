"""Sees a reply fill in one form without end, with numbers that only count, as in `"item31": "Brie"`.

Test data and counting rhymes do so too, but they stop where the prompt says.
"""

from duc_guard.guard.native import Record, Records, native
from duc_guard.guard.spans import Numbers, read_numbers, span

COUNTING_ALLOWANCE = 2048
FEWEST_ROUNDS = 3
HIGHEST_FREE_COUNT = 100  # Whatever the prompt says.


@native
def counts_without_end(table: Records, history: Record, index: int) -> bool:
    """Whether one form fills the allowance, with numbers that stay or have risen evenly past every goal."""
    numbers = read_numbers(table, span(table, history, index, COUNTING_ALLOWANCE))
    values, goal = numbers.values, max(history.allowed_count, HIGHEST_FREE_COUNT)
    for period in range(1, (len(values) - 1) // FEWEST_ROUNDS + 1):
        if _steps_evenly(numbers, period):
            changing = False
            for place in range(len(values) - period, len(values)):
                step = values[place] - values[place - period]
                if step < 0 or (step > 0 and values[place] <= goal):  # A countdown ends by itself.
                    return False
                changing |= step > 0
            return changing
    return False


@native
def _steps_evenly(numbers: Numbers, period: int) -> bool:
    """The first number is left out, since the span may begin inside it."""
    values, frames = numbers.values, numbers.frames
    for place in range(len(values) - 1, 2 * period, -1):
        last = place - period
        if (
            frames[place] != frames[last]
            or values[place] - values[last] != values[last] - values[last - period]
        ):
            return False
    return True

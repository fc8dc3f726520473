"""Follows a reply's *drought*: the stretch since it last said something new.

A second copy of anything is a drought too, so a reply is stuck only when its drought repeats itself.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from duc_guard.guard.history import REACH, History, Rows, age_of_latest
from duc_guard.guard.phrases import Phrase
from duc_guard.guard.quotes import Quotes
from duc_guard.guard.vocabulary import Vocabulary

COPIES_WINDOW = 128  # Holds the second and third copy of a short loop.
LONG = 64  # A shorter drought must be whole copies or whole items, since like phrases recur in good text.
LEAD = 2  # Tokens by which a long loop's third copy may be short of its second.
STALE_ITEMS, THIRD_ITEMS, THIRD_SHARE, MOVED_ITEMS = 4, 2, 0.25, 2  # What makes shuffled items a loop.
ITEMS_WINDOW = 256
QUOTE_SLACK = 2  # A prompt's copies are undercounted, and an answer to one of its items may take two lines.
QUOTE_WINDOW = 32  # A passage is a quotation if the prompt repeats half of this, not just some phrase in it.
_UNDECIDED = -1


class Drought(NamedTuple):
    length: Tensor
    period: Tensor  # Distance to the last copy of the row's phrase, or 0.
    prompted: Tensor  # The prompt accounts for the repetition.
    stuck: Tensor
    third_copy_whole: Tensor


class Droughts:
    def __init__(self, vocabulary: Vocabulary, slots: int) -> None:
        self._quotes = Quotes(vocabulary, slots)
        self._histories: list[History] = []

        def history(before_start: int, dtype: torch.dtype) -> History:
            self._histories.append(History(slots, before_start, dtype, vocabulary.kinds.device))
            return self._histories[-1]

        self._keys = history(_UNDECIDED, torch.int32)
        self._novel, self._shallow = (history(True, torch.bool) for _ in range(2))
        self._prompted, self._item_ends = (history(False, torch.bool) for _ in range(2))
        self._distances, self._key_tails = history(REACH, torch.int16), history(0, torch.int8)
        self._item_periods = history(0, torch.int32)  # Negative for a third copy.
        self._ages = torch.arange(ITEMS_WINDOW, device=vocabulary.kinds.device)

    def admit(self, slot: int, prompt: Sequence[int]) -> None:
        for history in self._histories:
            history.clear(slot)
        self._quotes.admit(slot, prompt)

    def follow(self, rows: Rows, phrase: Phrase, current_part: Tensor) -> Drought:
        """`current_part` has a column for each token within reach, and is false for finished reasoning."""
        key, reach = phrase.key.int(), current_part.shape[1]
        earlier = self._keys.push(rows, key.masked_fill(phrase.undecided, _UNDECIDED), reach)[:, 1:]
        distance = age_of_latest(earlier == key[:, None]) + 1
        period = distance * (distance < reach)
        silent = phrase.undecided | phrase.separator
        novel = (period == 0) & ~silent
        length = age_of_latest(self._novel.push(rows, novel, reach))

        prompted = self._is_prompted(rows, phrase, distance, length, current_part)
        # All lists of numbers have one shape, so they do not show that the line around them is quoted.
        quoted = prompted & ~phrase.figures
        quotation = prompted & (self._prompted.push(rows, quoted, QUOTE_WINDOW).sum(1) >= QUOTE_WINDOW // 2)
        deep = silent | ((length >= distance) & ~quotation)
        third_copy = age_of_latest(self._shallow.push(rows, ~deep, reach))

        whole = self._third_copy_whole(rows, phrase, period.masked_fill(novel | quoted, REACH), silent)
        lasting = (length >= LONG) & (third_copy + LEAD >= length // 2)
        shuffled = self._shuffled(rows, phrase, period, length, third_copy)
        stuck = (length >= phrase.allowance) & ~prompted & (whole | lasting | shuffled)
        return Drought(length, period, prompted, stuck, whole)

    def _is_prompted(
        self, rows: Rows, phrase: Phrase, distance: Tensor, length: Tensor, current_part: Tensor
    ) -> Tensor:
        """Whether the row copies what the prompt repeats, or may be a label for an item that it lists."""
        quoting = length < QUOTE_SLACK * distance * self._quotes.copies(rows.slots, phrase.shape_key)
        items = (
            self._item_ends.push(rows, phrase.item_length > 0, current_part.shape[1]) & current_part
        ).sum(1)
        answering = phrase.short_items & (items < QUOTE_SLACK * self._quotes.listed[rows.slots])
        return (quoting | answering) & (length < REACH)

    def _third_copy_whole(self, rows: Rows, phrase: Phrase, distance: Tensor, silent: Tensor) -> Tensor:
        """Whether the reply ends in a stretch that is twice as long as the way back to its farthest source.

        Unlike one exact period, this holds when copies differ in their counters or in what separates them.
        """
        farthest = self._distances.push(rows, distance * ~silent, COPIES_WINDOW).cummax(1).values
        lengths = self._ages[:COPIES_WINDOW] + 1
        # The key of a stretch's first token reaches back, and those tokens are copies too.
        copied = lengths + self._key_tails.push(rows, (phrase.key_length - 1) * ~silent, COPIES_WINDOW)
        return ((copied >= 2 * farthest) & (lengths >= phrase.allowance[:, None])).any(1) & ~phrase.separator

    def _shuffled(
        self, rows: Rows, phrase: Phrase, period: Tensor, length: Tensor, third_copy: Tensor
    ) -> Tensor:
        """Whether old items come back in a new order, some of them for the third time."""
        stale = (phrase.item_length > 0) & (length + 1 >= phrase.item_length)
        third = stale & (third_copy + 1 >= phrase.item_length)
        periods = self._item_periods.push(rows, torch.where(third, -period, period * stale), ITEMS_WINDOW)
        periods = periods * (self._ages < length[:, None])
        items, thirds = (periods != 0).sum(1), (periods < 0).sum(1)
        # In a second copy of a song, say, all lines are equally far from their source, choruses too.
        moved = (self._differs(rows, periods.abs().amax(1).long()) & (periods != 0)).sum(1)
        enough = (items >= STALE_ITEMS) & (thirds >= (THIRD_SHARE * items).clamp(min=THIRD_ITEMS))
        return phrase.prose & stale & (third_copy > 0) & enough & (moved >= MOVED_ITEMS)

    def _differs(self, rows: Rows, distance: Tensor) -> Tensor:
        """Which recent keys are unlike the key `distance` before them, as far as is known."""
        known = distance * (distance <= REACH - ITEMS_WINDOW)
        own, earlier = (self._keys.recent(rows, ITEMS_WINDOW, skip) for skip in (None, known))
        return (own != earlier) & (own.minimum(earlier) != _UNDECIDED)

"""Follows a reply's *drought*: the stretch since it last said something new.

A second copy of anything is a drought too, so a reply is stuck only when its drought repeats itself.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from duc_guard.guard.cycles import ITEM_TOKENS, Cycles
from duc_guard.guard.history import REACH, Histories, Rows, age_of_latest
from duc_guard.guard.phrases import Phrase
from duc_guard.guard.quotes import Quotes

COPIES_WINDOW = 128  # Holds the second and third copy of a short loop.
# A shorter drought must be whole copies or whole items. Good prose, above all, reuses its phrases.
LONG, LONG_IN_PROSE = 64, 128
LEAD = 2  # Tokens by which a long loop's third copy may be short of its second.
QUOTE_SLACK = 2  # A prompt's copies are undercounted, and an answer to one of its items may take two lines.
QUOTE_WINDOW = 32  # A passage is a quotation if the prompt repeats half of this, not just some phrase in it.
_UNDECIDED = -1


class Drought(NamedTuple):
    length: Tensor
    period: Tensor  # Distance to the last copy of the row's phrase, or 0.
    prompted: Tensor  # The prompt accounts for the repetition.
    stuck: Tensor


class Droughts:
    def __init__(self, histories: Histories, quotes: Quotes) -> None:
        self._quotes, self._cycles = quotes, Cycles(histories)
        self._keys = histories.add(_UNDECIDED, torch.int32)
        self._novel, self._shallow = (histories.add(True, torch.bool) for _ in range(2))
        self._prompted, self._item_ends, self._spoken, self._wholes = (
            histories.add(False, torch.bool) for _ in range(4)
        )
        self._distances, self._key_tails = histories.add(REACH, torch.int16), histories.add(0, torch.int8)
        self._lengths = torch.arange(1, COPIES_WINDOW + 1, device=histories.device)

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

        spoken = self._spoken.push(rows, ~silent, ITEM_TOKENS)
        whole = self._third_copy_whole(rows, phrase, period.masked_fill(novel | quoted, REACH), spoken)
        lasting = (length >= torch.where(phrase.prose, LONG_IN_PROSE, LONG)) & (
            third_copy + LEAD >= length // 2
        )
        said = self._keys.recent(rows, ITEM_TOKENS) * spoken
        cycling = phrase.prose & self._cycles.follow(
            rows, said, self._item_ends.recent(rows, ITEM_TOKENS), reach
        )
        stuck = (length >= phrase.allowance) & ~prompted & (whole | lasting | cycling)
        return Drought(length, period, prompted, stuck)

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

    def _third_copy_whole(self, rows: Rows, phrase: Phrase, distance: Tensor, spoken: Tensor) -> Tensor:
        """Whether the reply ends in a stretch that is twice as long as the way back to its farthest source.

        Unlike one exact period, this holds when copies differ in their counters or in what separates them.
        """
        distances = self._distances.push(rows, distance * spoken[:, 0], COPIES_WINDOW)
        farthest = distances.int().cummax(1).values  # A GPU cannot compile this for 16 bits.
        # The key of a stretch's first token reaches back, and those tokens are copies too.
        copied = self._lengths + self._key_tails.push(
            rows, (phrase.key_length - 1) * spoken[:, 0], COPIES_WINDOW
        )
        whole = ((copied >= 2 * farthest) & (self._lengths >= phrase.allowance[:, None])).any(1)
        # Separators and counters complete no copy, and undo none.
        return age_of_latest(self._wholes.push(rows, whole, ITEM_TOKENS) & spoken) <= age_of_latest(
            spoken
        ).clamp(max=ITEM_TOKENS - 1)

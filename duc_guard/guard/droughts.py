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

LEAD = 2  # Tokens by which a third copy may be short of the second, so that there is time to turn the fourth.
LONG = 64  # A shorter drought must be exact copies or whole items, since like phrases recur in good text.
STALE_ITEMS, THIRD_ITEMS, THIRD_SHARE, MOVED_ITEMS = 4, 2, 0.25, 2  # What makes shuffled items a loop.
ITEMS_WINDOW = 256
QUOTE_SLACK = 2  # A prompt's copies are undercounted where its list counters grow a digit.
QUOTE_WINDOW = 32  # A passage is a quotation if the prompt repeats half of this, not just some phrase in it.
_UNDECIDED = -1


class Drought(NamedTuple):
    length: Tensor
    period: Tensor  # Distance to the last copy of the row's phrase, or 0.
    quoting: Tensor
    stuck: Tensor


class Droughts:
    def __init__(self, vocabulary: Vocabulary, slots: int) -> None:
        device = vocabulary.kinds.device
        self._quotes = Quotes(vocabulary, slots)
        self._keys = History(slots, _UNDECIDED, torch.int32, device)
        self._novel, self._shallow = (History(slots, True, torch.bool, device) for _ in range(2))
        self._quoted = History(slots, False, torch.bool, device)
        self._item_periods = History(slots, 0, torch.int32, device)  # Negative for a third copy.
        self._ages = torch.arange(ITEMS_WINDOW, device=device)

    def admit(self, slot: int, prompt: Sequence[int]) -> None:
        for history in (self._keys, self._novel, self._shallow, self._quoted, self._item_periods):
            history.clear(slot)
        self._quotes.admit(slot, prompt)

    def follow(self, rows: Rows, phrase: Phrase, reach: int) -> Drought:
        key = phrase.key.int()
        earlier = self._keys.push(rows, key.masked_fill(phrase.undecided, _UNDECIDED), reach)[:, 1:]
        distance = age_of_latest(earlier == key[:, None]) + 1
        period = distance * (distance < reach)
        length = age_of_latest(self._novel.push(rows, (period == 0) & ~phrase.undecided, reach))
        quoted_copies = self._quotes.copies(rows.slots, phrase.shape_key)
        quoting = length < (QUOTE_SLACK * distance * quoted_copies).clamp(max=REACH)
        quotation = quoting & (self._quoted.push(rows, quoting, QUOTE_WINDOW).sum(1) >= QUOTE_WINDOW // 2)
        deep = phrase.undecided | ((length >= distance) & ~quotation)
        third_copy = age_of_latest(self._shallow.push(rows, ~deep, reach))

        exact = age_of_latest(self._differs(rows, period, LONG)).minimum(length)
        periodic = (period > 0) & (exact >= phrase.allowance) & (exact // 2 + LEAD >= period)
        lasting = (length >= LONG) & (third_copy + LEAD >= length // 2)
        shuffled = self._shuffled(rows, phrase, period, length, third_copy)
        stuck = (length >= phrase.allowance) & ~quoting & (periodic | lasting | shuffled)
        return Drought(length, period, quoting, stuck)

    def _differs(self, rows: Rows, distance: Tensor, count: int) -> Tensor:
        """Which of the last `count` keys are unlike the key `distance` before them, as far as is known."""
        own, earlier = (
            self._keys.recent(rows, count, skip) for skip in (None, distance * (distance <= REACH - count))
        )
        return (own != earlier) & (own.minimum(earlier) != _UNDECIDED)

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
        moved = (self._differs(rows, periods.abs().amax(1).long(), ITEMS_WINDOW) & (periods != 0)).sum(1)
        enough = (items >= STALE_ITEMS) & (thirds >= (THIRD_SHARE * items).clamp(min=THIRD_ITEMS))
        return phrase.prose & stale & (third_copy > 0) & enough & (moved >= MOVED_ITEMS)

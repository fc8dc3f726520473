"""Sees a reply go round its own lines, sentences or list items, in any order."""

import torch
from torch import Tensor

from duc_guard.guard.history import REACH, Histories, Rows, age_of_latest
from duc_guard.guard.phrases import KEY_MODULUS

ITEM_TOKENS = 128  # A longer item is known by its end.
WINDOW = 256
STALE_ITEMS, THIRD_ITEMS, THIRD_SHARE, MOVED_ITEMS = 4, 2, 0.25, 2  # What makes old items a loop.
SAME_PERIOD = 0.8  # Counters and separators make the rounds of a cycle differ in length.
_NEW = REACH  # As an item's period.
_BEFORE_START = -1


class Cycles:
    """Items match only as wholes, since a new sentence may be made of nothing but old phrases."""

    def __init__(self, histories: Histories) -> None:
        self._items = histories.add(_BEFORE_START, torch.int32)  # At each item's last token.
        self._periods = histories.add(_NEW, torch.int16)
        self._ages = torch.arange(WINDOW, device=histories.device)

    def follow(self, rows: Rows, keys: Tensor, item_ends: Tensor, reach: int) -> Tensor:
        """Whether the row ends an item of a cycle. Both tensors are [rows, ITEM_TOKENS], newest first."""
        own = self._ages[:ITEM_TOKENS] <= age_of_latest(item_ends[:, 1:])[:, None]
        item = ((keys * own).sum(1) % KEY_MODULUS * item_ends[:, 0]).int()
        distance = age_of_latest(self._items.push(rows, item, reach)[:, 1:] == item[:, None]) + 1
        periods = self._periods.push(rows, distance.masked_fill(distance >= reach, _NEW) * (item > 0), WINDOW)

        length = age_of_latest(periods == _NEW)[:, None]
        stale = (periods > 0) & (self._ages < length)
        third = stale & (self._ages + periods < length)
        items, thirds = stale.sum(1), third.sum(1)
        enough = (items >= STALE_ITEMS) & (thirds >= (THIRD_SHARE * items).clamp(min=THIRD_ITEMS))
        # In a second copy of a song, say, each line also stands one song's length back, choruses too.
        farthest = (periods * stale).amax(1).long()
        moved = (self._differs(rows, farthest) & stale).sum(1) >= MOVED_ITEMS
        round_nearly_over = (
            third[:, 0] & (periods[:, 0] >= SAME_PERIOD * farthest) & (2 * thirds + 1 >= items)
        )
        return stale[:, 0] & enough & (moved | round_nearly_over)

    def _differs(self, rows: Rows, distance: Tensor) -> Tensor:
        """Which recent items are unlike what stands `distance` before them, as far as is known."""
        known = distance * (distance <= REACH - WINDOW)
        own, earlier = (self._items.recent(rows, WINDOW, skip) for skip in (None, known))
        return (own != earlier) & (earlier != _BEFORE_START)

"""Sees a reply go round its own lines, sentences or list items, in any order.

Items match only as wholes, since a new sentence may be made of nothing but old phrases.
"""

from duc_guard.guard.history import NO_KEY, REACH, age_of, at, distance_to, extend_key
from duc_guard.guard.native import Record, native

ITEM_TOKENS = 128  # A longer item is known by its end.
WINDOW = 256
STALE_ITEMS, THIRD_ITEMS, THIRD_SHARE, MOVED_ITEMS = 4, 2, 0.25, 2  # What makes old items a loop.
SAME_PERIOD = 0.8  # Counters and separators make the rounds of a cycle differ in length.
_NEW = REACH  # As an item's period.


@native
def note_item(history: Record, index: int) -> None:
    """At an item's last token, stores its key and the distance to its last copy. Elsewhere both are 0."""
    item = 0
    if history.item_ends[at(index)]:
        for age in range(age_of(history.item_ends, index - 1, True, ITEM_TOKENS - 1) + 1):
            key = history.keys[at(index - age)] * history.spoken[at(index - age)]
            item = extend_key(item, key) if key else item
    history.items[at(index)] = item
    history.item_periods[at(index)] = distance_to(history.items, index, item) if item else 0


@native
def is_cycling(history: Record, index: int) -> bool:
    """Whether the token ends an item of a cycle."""
    own_period = history.item_periods[at(index)]
    if own_period == 0:
        return False
    length = age_of(history.item_periods, index, _NEW, WINDOW)
    items = thirds = farthest = 0
    for age in range(length):
        period = history.item_periods[at(index - age)]
        items += period > 0
        thirds += 0 < period < length - age
        farthest = max(farthest, period)
    if items < STALE_ITEMS or thirds < max(THIRD_SHARE * items, THIRD_ITEMS):
        return False
    round_nearly_over = SAME_PERIOD * farthest <= own_period < length and 2 * thirds + 1 >= items
    return round_nearly_over or _moved_items(history, index, length, farthest) >= MOVED_ITEMS


@native
def _moved_items(history: Record, index: int, length: int, distance: int) -> int:
    """The latest items that are unlike what stands `distance` before them, as far as is known.

    In a second copy of a song, say, each line also stands one song's length back, choruses too.
    """
    moved = 0
    if distance <= REACH - WINDOW:
        for age in range(length):
            own, other = history.items[at(index - age)], history.items[at(index - age - distance)]
            moved += own > 0 and other != own and other != NO_KEY
    return moved

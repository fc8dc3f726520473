"""Lists: their duplicate items, and stretches that only go round items already given."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

from duc_guard.text.characters import decode
from duc_guard.text.periods import MAX_PERIOD, MIN_COPIES
from duc_guard.text.repeats import words
from duc_guard.text.respellings import respelt
from duc_guard.text.skeleton import Skeleton

_MARKED_ITEM = re.compile(r"^[ \t*]{0,12}(?:\d+[.)、]|[-*•+] )(.*)", re.MULTILINE)
_COMMA = re.compile(r"[,;，、；]")
_MIN_ITEMS = 3
_COMMAS_IN_A_LIST = 7  # Fewer are taken for the clauses of a sentence or the fields of a record.
_MIN_STALE_ITEMS = 4
_LONG_STRETCH = 100  # Letters. Shorter stretches need more items.
_ITEMS_RECALLED = 100


def duplicate_item_share(text: str) -> float | None:
    """The share of list items that repeat an earlier one, or None if the text holds no list."""
    items = _MARKED_ITEM.findall(text)
    if len(items) < _MIN_ITEMS:
        lines = [line for line in text.splitlines() if line.strip()]
        listed = [parts for line in lines if len(parts := _COMMA.split(line)) > _MIN_ITEMS and _short(parts)]
        items = [item for parts in listed for item in parts] or (lines if _short(lines) else [])
    keys = [key for item in items if (key := "".join(words(item)))]
    return 1 - len(set(keys)) / len(keys) if len(keys) >= _MIN_ITEMS else None


def _short(parts: list[str]) -> bool:
    """Whether the parts read as names rather than as clauses."""
    return sum(len(part.split()) <= 3 for part in parts) >= 0.7 * len(parts)


class Items:
    """`skeleton.letters` cut into lines, sentences and the members of comma-separated lists."""

    def __init__(self, skeleton: Skeleton) -> None:
        self.letters = skeleton.letters
        self.skeleton = skeleton
        # A dot ends a sentence only before a space, unlike that of "3.14" or "self.name".
        stream = decode(skeleton.folded).replace("! ", "\n").replace("!", "").replace(" ", "")
        parts = [p.replace(",", " ") if p.count(",") >= _COMMAS_IN_A_LIST else p for p in stream.split()]
        self.items = " ".join(parts).replace(",", "").split()

    @cached_property
    def starts(self) -> list[int]:
        return [0, *accumulate(map(len, self.items))]

    def cycles(self) -> Iterator[tuple[int, int, int]]:
        """(first letter, stop letter, copies) of stretches that give earlier items again, in any order."""
        items = self.items
        if len(items) - len(set(items)) < _MIN_STALE_ITEMS:
            return
        starts = self.starts
        last_seen: dict[str, int] = {}
        first = done = 0
        for index, item in enumerate([*items, ""]):
            if starts[index] - last_seen.get(item, -MAX_PERIOD - 1) > MAX_PERIOD:
                if index - first >= _MIN_STALE_ITEMS and starts[first] >= done:
                    done = self.carried_on(starts[first], starts[index], len(self.letters))
                    if cycle := self._cycle(first, index, done):
                        yield cycle
                first = index + 1
            last_seen[item] = starts[index]

    def _cycle(self, first: int, stop: int, carried_to: int) -> tuple[int, int, int] | None:
        """Judges items that were all given before, and their respellings up to the letter `carried_to`."""
        distinct = set(self.items[first:stop])
        count = bisect_right(self.starts, carried_to) - 1 - first
        start, end = self.starts[first], self.starts[stop]
        if count < 2 * _MIN_STALE_ITEMS and end - start < _LONG_STRETCH and count < 3 * len(distinct):
            return None
        if count < (MIN_COPIES - 1) * len(distinct):
            # Short of three whole rounds. That is enough if the order is new, which a wanted copy's is not.
            third_copies = stop - first - len(distinct)
            if third_copies < max(2, count / 4):
                return None
            if self.skeleton.text.count("\n  ", *self.skeleton.span(start, end)) >= count / 2:
                return None  # Indented code and JSON reuse their lines in new orders.
            if self.letters.find(self.letters[start:end], max(0, start - MAX_PERIOD), end - 1) >= 0:
                return None
        while first and self.items[first - 1] in distinct:
            first -= 1
        return self.starts[first], carried_to, max(MIN_COPIES, (stop - first) // len(distinct))

    def carried_on(self, first: int, stop: int, limit: int) -> int:
        """The letter up to which the items after a loop are its own again, perhaps respelt or cut off."""
        index = bisect_right(self.starts, stop) - 1
        known = set(self.items[max(bisect_right(self.starts, first) - 1, index - _ITEMS_RECALLED) : index])
        while index < len(self.items) and stop < limit:
            item, last = self.items[index], index == len(self.items) - 1
            if item not in known and not any(
                respelt(item, other) or (last and other.startswith(item)) for other in known
            ):
                break
            index += 1
            stop = self.starts[index]
        return stop

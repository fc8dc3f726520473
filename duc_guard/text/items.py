"""Lists: their duplicate items, and stretches that only go round items already given."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from duc_guard.text.characters import SPACE, decode
from duc_guard.text.periods import MAX_PERIOD, MIN_COPIES
from duc_guard.text.repeats import words
from duc_guard.text.skeleton import Skeleton

_MARKED_ITEM = re.compile(r"^[ \t*]{0,12}(?:\d+[.)、]|[-*•+] )(.*)", re.MULTILINE)
_COMMA = re.compile(r"[,;，、；]")
_MIN_ITEMS = 3
_COMMAS_IN_A_LIST = 7  # Fewer are taken for the clauses of a sentence or the fields of a record.
_MIN_STALE_ITEMS = 6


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


def split_items(skeleton: Skeleton) -> list[str]:
    """`skeleton.letters` cut into lines, sentences and the members of comma-separated lists."""
    items: list[str] = []
    for sentence in decode(skeleton.folded[skeleton.folded != SPACE]).split():
        if "," not in sentence:
            items.append(sentence)
        elif sentence.count(",") < _COMMAS_IN_A_LIST:
            items.append(sentence.replace(",", ""))
        else:
            items += sentence.split(",")
    return list(filter(None, items))


def cycles(items: Sequence[str], keys: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    """(first letter, stop letter, copies) of stretches that give the same items again, in any order.

    Two items are the same when their keys are.
    """
    if len(keys) - len(set(keys)) < _MIN_STALE_ITEMS:
        return
    starts = [0, *accumulate(map(len, items))]
    last_seen: dict[str, int] = {}
    sources: list[int] = []  # For each item of the current stale stretch, where it stood before.
    for index, key in enumerate([*keys, ""]):
        source = last_seen.get(key)
        last_seen[key] = index
        if source is not None and starts[index] - starts[source] <= MAX_PERIOD:
            sources.append(source)
        elif sources:
            if len(sources) >= _MIN_STALE_ITEMS:
                first = index - len(sources)
                stale = keys[first:index]
                distinct = set(stale)
                if len(stale) >= (MIN_COPIES - 1) * len(distinct):
                    cut_off = index == len(keys) - 1 and any(
                        item.startswith(items[-1]) for item in items[first:-1]
                    )
                    while first and keys[first - 1] in distinct:
                        first -= 1
                    yield starts[first], starts[index + cut_off], 1 + len(stale) // len(distinct)
            sources = []

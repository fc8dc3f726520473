"""Loops whose copies differ in spelling, such as "rows rows row rowsA rows"."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise, takewhile
from operator import eq

import numpy as np

from duc_guard.text.periods import MIN_COPIES, periodic_runs
from duc_guard.text.skeleton import LAST_DIGIT, Skeleton

_LONGEST_PERIOD = 32  # Words.
_MARGIN = 4
_ALIKE = re.compile(b"\1\1\1+")
_MIN_REPEATED_WORDS = 5
_LONGEST_WORD = 24


def respelt(a: str, b: str) -> bool:
    """Whether the two differ in one place, by a letter or two. Another digit is other content."""
    if abs(len(a) - len(b)) > 2 or min(len(a), len(b)) < 3:
        return False
    head = _shared_start(a, b)
    tail = _shared_start(a[head:][::-1], b[head:][::-1])
    changes = a[head : len(a) - tail], b[head : len(b) - tail]
    return max(map(len, changes)) <= (2 if head + tail >= 5 else 1) and "".join(changes).isalpha()


def _shared_start(a: str, b: str) -> int:
    return sum(takewhile(bool, map(eq, a, b, strict=False)))


def respelt_runs(skeleton: Skeleton, settled: list[tuple[int, int]]) -> Iterator[tuple[int, int, int]]:
    """(first letter, stop letter, copies) of loops that appear once near spellings count as one word.

    The ordered `settled` ranges of letters are known loops, and are not searched again.
    """
    bounds = skeleton.word_bounds
    for first, stop in _repeating_initials(skeleton):
        within = bisect_right(settled, (bounds.item(first + 1), len(skeleton.letters)))
        if within and settled[within - 1][1] >= bounds.item(stop - 1):
            continue
        starts = bounds[max(0, first - _MARGIN) : stop + _MARGIN + 1].tolist()
        words = [skeleton.letters[a:b] for a, b in pairwise(starts)]
        symbols = _symbols(words)
        if len(set(symbols.values())) == len(symbols):
            continue
        for start, end, period in periodic_runs(
            "".join([symbols[word] for word in words]), _MIN_REPEATED_WORDS
        ):
            cut_off = end == len(words) - 1 and words[end - period].startswith(words[end])
            yield starts[start], starts[end + cut_off], (end - start) // period


def _repeating_initials(skeleton: Skeleton) -> list[list[int]]:
    """Ranges of words whose first letters go round three times: the only places worth comparing spellings."""
    bounds = skeleton.word_bounds
    initials = skeleton.codes.take(bounds[:-1])
    # Numbers that count differ in their last two digits.
    endings = skeleton.codes.take(bounds[1:] - 1) + 256 * skeleton.codes.take(bounds[1:] - 2)
    marks = np.where(initials > LAST_DIGIT, initials, endings).astype(np.uint16)
    width = len(marks) + 1  # The last column never matches, which keeps the rows apart.
    padded = marks.tobytes() + bytes(2 * _LONGEST_PERIOD + 2)
    later = np.ndarray((_LONGEST_PERIOD, width), np.uint16, padded, offset=2, strides=(2, 2))
    alike = later == np.frombuffer(marks.tobytes() + b"\xff\xff", np.uint16)
    found = []
    for match in _ALIKE.finditer(alike.tobytes()):
        start, end = match.span()
        period = start // width + 1
        if end - start >= (MIN_COPIES - 1) * period:
            found.append([start % width, end % width + period])
    ranges: list[list[int]] = []
    for first, stop in sorted(found):
        if ranges and first <= ranges[-1][1] + _MARGIN:
            ranges[-1][1] = max(ranges[-1][1], stop)
        else:
            ranges.append([first, stop])
    return ranges


def _symbols(words: list[str]) -> dict[str, str]:
    """One character per word, shared by words that are a slip or an ending apart."""
    symbols: dict[str, str] = {}
    by_variant: dict[str, str] = {}
    for word, count in sorted(Counter(words).most_common(), key=lambda entry: len(entry[0])):
        variants = [word]
        headless = word
        if 4 <= len(word) <= _LONGEST_WORD and word.isalpha():
            variants += [word[:cut] + word[cut + 1 :] for cut in range(1, len(word))]
            if len(word) >= 6:
                variants.append(word[:-2])
                headless = word[1:]
        known = next(filter(None, map(by_variant.get, (*variants, headless))), None)
        symbols[word] = known or chr(len(symbols))
        if count > 1:
            variants.append(headless)  # Only a word that already repeats: a list of rhymes is no loop.
        by_variant.update(dict.fromkeys(variants, symbols[word]))
    return symbols

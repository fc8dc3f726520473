"""The loop judge. It reads text alone, so it is independent of the gate that it is used to measure."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from duc_guard.text.items import Items
from duc_guard.text.periods import MIN_COPIES, periodic_runs
from duc_guard.text.respellings import respelt_runs
from duc_guard.text.skeleton import Skeleton

# Shorter loops need more copies: three copies need 40 letters in all, four need 30, five or more 24.
_MIN_LETTERS = 24
_MIN_LETTERS_TIMES_COPIES = 120
_PHRASE_LETTERS = 25  # Anything shorter needs four near-copies: "name = name[name]" is ordinary code.

_DATA_ALLOWANCE = 200
# Characters that a run without words may reach before it is a loop. The first match on its unit decides.
_ALLOWANCES = (
    (re.compile(r"[\s\-=_*.:+~^#|/\\·•…–—─-▟]+"), 400),
    (re.compile(r"\D*+\d.*", re.DOTALL), _DATA_ALLOWANCE),
    (re.compile(r".+", re.DOTALL), 48),
)
_ENCODED = re.compile(r"[A-Za-z0-9+/]{24}|(?:[\\0]x[0-9a-fA-F]{2}\W{0,2}){6}")
_ENCODED_ALLOWANCE = 512
_ENCODED_PERIODS = (1, 2, 3, 4, 8, 12, 16)
_MIN_BLANK_LINES = 24
_WHITESPACE = re.compile(rf"\s{{{_MIN_BLANK_LINES},}}")
_SPACE_ALLOWANCE = 256
_LITERALS = re.compile(r"(?:[0-9]|true|false|null|none|nan)++")
_EMPTY_ITEMS = re.compile(
    r"\n(?:\s{0,12}+[*#-]{0,4}+ ?\d{1,6}[.)][ *]{0,4}+(?=\s|\Z)){8,}+(?:[\s*#-]*+\d*+\Z)?"
)


@dataclass(frozen=True)
class Loop:
    """`text[start:end]`, from the first copy on. Where copies differ, `period` is their mean length.

    `kind` is "exact", "numbered", "near-copy", "cycle", "empty-items" or "whitespace".
    """

    start: int
    end: int
    period: int
    copies: int
    kind: str


def find_loops(text: str) -> list[Loop]:
    """The loops in `text`, in order and without overlap."""
    skeleton = Skeleton(text)
    items = Items(skeleton)
    loops = merge_loops(_repeated_words(skeleton))
    loops = merge_loops([*loops, *_loose_repeats(skeleton, items, loops)])
    return merge_loops(
        [*_carried_on(skeleton, items, loops), *_wordless_runs(skeleton), *_empty_items(skeleton)]
    )


def ends_in_loop(text: str) -> bool:
    """Whether a loop runs to the end of `text`, even if its last copy is cut off."""
    return reaches_end(find_loops(text), len(text.rstrip()))


def reaches_end(loops: list[Loop], length: int) -> bool:
    """`length` is that of the text without its trailing whitespace."""
    return bool(loops) and loops[-1].end >= length


def merge_loops(loops: Iterable[Loop]) -> list[Loop]:
    """Joins overlapping loops. The longer one, or else the earlier given, names the kind and period."""
    merged: list[Loop] = []
    for loop in sorted(loops, key=lambda loop: loop.start):
        if not merged or loop.start >= merged[-1].end:
            merged.append(loop)
        elif loop.end > (last := merged[-1]).end:
            main = max(last, loop, key=lambda loop: loop.end - loop.start)
            copies = max(main.copies, (loop.end - last.start) // main.period)
            merged[-1] = replace(main, start=last.start, end=loop.end, copies=copies)
    return merged


def _long_enough(letters: int, copies: int) -> bool:
    return letters >= _MIN_LETTERS and letters * copies >= _MIN_LETTERS_TIMES_COPIES


def _repeated_words(skeleton: Skeleton) -> Iterator[Loop]:
    """Copies with the same letters and digits, whatever their case, separators and counters."""
    text = skeleton.text
    for first, stop, period in periodic_runs(skeleton.letters, min_repeated=20):
        copies = (stop - first) // period
        if not _long_enough(stop - first, copies):
            continue
        # "Parrot, Carrot, Carrot" repeats from "arrot" on, but the first copy is a whole word.
        if (word := skeleton.next_word(first)) < first + min(period, 16):
            first = word
        start, end = skeleton.span(first, stop)
        numbered = bisect_left(skeleton.counters, (end,)) - bisect_left(skeleton.counters, (start,)) >= 2
        if not numbered and _LITERALS.fullmatch(skeleton.letters, first, first + period):
            allowance = _DATA_ALLOWANCE
            if skeleton.letters[first : first + period].isdecimal():
                continue  # Separators carry meaning among numbers, so _wordless_runs judges these.
        elif period in _ENCODED_PERIODS and _ENCODED.search(text, start, start + 100):
            allowance = _ENCODED_ALLOWANCE
        else:
            allowance = 0
        if end - start <= allowance:
            continue
        copies = max(MIN_COPIES, (stop - first) // period)
        step = skeleton.offsets.item(first + period) - start
        last = skeleton.offsets.item(stop - 1) + 1
        if text.startswith(text[start + step : last], start):
            yield Loop(start, end, step, copies, "exact")
        elif numbered or copies > MIN_COPIES or period >= _PHRASE_LETTERS:
            mean_step = round((last - start) * period / (stop - first))
            yield Loop(start, end, mean_step, copies, "numbered" if numbered else "near-copy")


def _wordless_runs(skeleton: Skeleton) -> Iterator[Loop]:
    for base, stop in skeleton.wordless(longer_than=_MIN_BLANK_LINES):
        text = skeleton.text[base:stop]
        for match in _WHITESPACE.finditer(text):
            length, lines = len(match[0]), match[0].count("\n")
            if lines >= _MIN_BLANK_LINES or length > _SPACE_ALLOWANCE:
                copies = lines if lines >= _MIN_BLANK_LINES else length
                yield Loop(base + match.start(), base + match.end(), length // copies, copies, "whitespace")
        for start, end, period in periodic_runs(text, min_repeated=32):
            unit = text[start : start + period]
            if end - start > next(limit for pattern, limit in _ALLOWANCES if pattern.fullmatch(unit)):
                yield Loop(base + start, base + end, period, (end - start) // period, "exact")


def _empty_items(skeleton: Skeleton) -> Iterator[Loop]:
    if len(skeleton.counters) < MIN_COPIES:
        return
    for match in _EMPTY_ITEMS.finditer("\n" + skeleton.text):
        copies = match[0].count(".") + match[0].count(")")
        yield Loop(match.start(), match.end() - 1, len(match[0]) // copies, copies, "empty-items")


def _loose_repeats(skeleton: Skeleton, items: Items, found: list[Loop]) -> Iterator[Loop]:
    """Shuffled and respelt copies."""
    runs = [(*run, "cycle") for run in items.cycles()]
    settled = [(skeleton.letters_before(loop.start), skeleton.letters_before(loop.end)) for loop in found]
    runs += [(*run, "near-copy") for run in respelt_runs(skeleton, settled)]
    for first, stop, copies, kind in runs:
        sample = skeleton.letters[first : min(stop, first + 100)]
        if _long_enough(stop - first, copies) and 2 * len(_LITERALS.sub("", sample)) > len(sample):
            start, end = skeleton.span(first, stop)
            if not _ENCODED.match(skeleton.text, start):
                yield Loop(start, end, (end - start) // copies, copies, kind)


def _carried_on(skeleton: Skeleton, items: Items, loops: list[Loop]) -> Iterator[Loop]:
    """Extends each loop over what merely respells or reorders it, since that is no way out."""
    firsts = [*(skeleton.letters_before(loop.start) for loop in loops), len(skeleton.letters)]
    for loop, (first, limit) in zip(loops, pairwise(firsts), strict=True):
        stop = skeleton.letters_before(loop.end)
        if stop < limit and (further := items.carried_on(first, stop, limit)) > stop:
            end = skeleton.span(first, further)[1]
            loop = replace(loop, end=end, copies=max(loop.copies, (end - loop.start) // loop.period))
        yield loop

"""The loop judge. It reads text alone, so it is independent of the gate that it is used to measure."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from duc_guard.text.items import cycles, split_items
from duc_guard.text.periods import MIN_COPIES, periodic_runs
from duc_guard.text.respellings import echoing_regions, respelt_runs
from duc_guard.text.skeleton import Skeleton

# Shorter loops need more copies: three copies need 40 letters in all, four need 30, five or more 24.
_MIN_LETTERS = 24
_MIN_LETTERS_TIMES_COPIES = 120

# Characters that a run without words may reach before it is a loop. The first match on its unit decides.
_ALLOWANCES = (
    (re.compile(r"[ \t]+"), 256),
    (re.compile(r"\s+"), 32),
    (re.compile(r"[\s\-=_*.:+~#|/\\·•…–—─-▟]+"), 400),
    (re.compile(r"[\W_]*\d[\W\d_]*"), 200),
    (re.compile(r"[\W_]+"), 48),
)
_ENCODED = re.compile(r"[A-Za-z0-9+/]{24}|(?:[\\0]x[0-9a-fA-F]{2}\W{0,2}){6}")
_ENCODED_ALLOWANCE = 512
_ENCODED_PERIOD = 16
_LITERALS = re.compile(r"(?:\d|true|false|null|none|nan)*+")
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
    loops = merge_loops([*_repeated_words(skeleton), *_wordless_runs(text), *_empty_items(skeleton)])
    return merge_loops([*loops, *_loose_repeats(skeleton, loops)])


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
        first = min(skeleton.word_starts(first, first + min(period, 16)), default=first)
        start, end = skeleton.span(first, stop)
        numbered = bisect_left(skeleton.counters, (end,)) - bisect_left(skeleton.counters, (start,)) >= 2
        if not numbered and _LITERALS.fullmatch(skeleton.letters, first, first + period):
            allowance = 200
            if skeleton.letters[first : first + period].isdecimal():
                continue  # Separators carry meaning among numbers, so _wordless_runs judges these.
        elif period <= _ENCODED_PERIOD and _ENCODED.search(text, start, start + 100):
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
        else:
            mean_step = round((last - start) * period / (stop - first))
            yield Loop(start, end, mean_step, copies, "numbered" if numbered else "near-copy")


def _wordless_runs(text: str) -> Iterator[Loop]:
    for start, end, period in periodic_runs(text, min_repeated=30):
        unit = text[start : start + period]
        allowance = next((limit for pattern, limit in _ALLOWANCES if pattern.fullmatch(unit)), None)
        if allowance is not None and end - start > allowance:
            yield Loop(
                start, end, period, (end - start) // period, "whitespace" if unit.isspace() else "exact"
            )


def _empty_items(skeleton: Skeleton) -> Iterator[Loop]:
    if len(skeleton.counters) < MIN_COPIES:
        return
    for match in _EMPTY_ITEMS.finditer("\n" + skeleton.text):
        copies = match[0].count(".") + match[0].count(")")
        yield Loop(match.start(), match.end() - 1, len(match[0]) // copies, copies, "empty-items")


def _loose_repeats(skeleton: Skeleton, found: list[Loop]) -> Iterator[Loop]:
    """Shuffled and respelt copies."""
    items = split_items(skeleton)
    runs = [(*run, "cycle") for run in cycles(items, items)]
    for region in echoing_regions(skeleton):
        runs += [(*run, "near-copy") for run in respelt_runs(skeleton, *region)]
    for first, stop, copies, kind in runs:
        letters = skeleton.letters[first:stop]
        if _long_enough(len(letters), copies) and 2 * len(_LITERALS.sub("", letters)) > len(letters):
            start, end = skeleton.span(first, stop)
            if not _ENCODED.search(skeleton.text, start, start + 100):
                yield Loop(start, end, (end - start) // copies, copies, kind)

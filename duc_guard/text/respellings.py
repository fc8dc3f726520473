"""Loops whose copies differ in spelling, such as "rows rows row rowsA rows"."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from duc_guard.text.items import cycles
from duc_guard.text.periods import periodic_runs
from duc_guard.text.skeleton import Skeleton

_MEMORY = 128  # Letters within which a trigram counts as an echo.
_WINDOW = 32
_ECHOES_NEEDED = 20
_MIN_REPEATED_WORDS = 5
_LONGEST_WORD = 24


def echoing_regions(skeleton: Skeleton) -> list[tuple[int, int]]:
    """Ranges of letters that mostly echo those just before: the only places worth comparing spellings."""
    codes = skeleton.codes.astype(np.uint16)
    if len(codes) < _WINDOW + 3:
        return []
    trigrams = codes[2:] + codes[1:-1] * 37 + codes[:-2] * 1369
    order = trigrams.argsort(kind="stable")
    ranked = trigrams.take(order)
    echoes = np.zeros(len(trigrams), np.int32)
    echoes[order[1:]] = (ranked[1:] == ranked[:-1]) & (order[1:] - order[:-1] <= _MEMORY)
    total = echoes.cumsum()
    dense = (total[_WINDOW:] - total[:-_WINDOW] >= _ECHOES_NEEDED).nonzero()[0]
    if not len(dense):
        return []
    breaks = (dense[1:] - dense[:-1] > _MEMORY).nonzero()[0]
    firsts, lasts = [dense.item(0), *dense[breaks + 1].tolist()], [*dense[breaks].tolist(), dense.item(-1)]
    return [
        (max(0, a - _MEMORY), min(len(codes), b + 2 * _WINDOW)) for a, b in zip(firsts, lasts, strict=True)
    ]


def respelt_runs(skeleton: Skeleton, first: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """(first letter, stop letter, copies) of loops that appear once near spellings count as one word."""
    starts = [*skeleton.word_starts(first, stop), stop]
    words = [skeleton.letters[a:b] for a, b in pairwise(starts)]
    symbols = _symbols(words)
    if len(set(symbols.values())) == len(symbols):
        return
    text = "".join([symbols[word] for word in words])
    for start, end, period in periodic_runs(text, _MIN_REPEATED_WORDS):
        cut_off = end == len(words) - 1 and words[end - period].startswith(words[end])
        yield starts[start], starts[end + cut_off], (end - start) // period


def _symbols(words: list[str]) -> dict[str, str]:
    """One character per word, shared by words that are a slip or an ending apart."""
    symbols: dict[str, str] = {}
    by_variant: dict[str, str] = {}
    for word, count in Counter(words).most_common():
        variants = [word]
        if 4 <= len(word) <= _LONGEST_WORD and word.isalpha():
            variants += [word[:cut] + word[cut + 1 :] for cut in range(1, len(word))]
            if len(word) >= 6:
                variants.append(word[:-2])
        known = [by_variant[variant] for variant in (*variants, word[1:] * (len(variants) > 4)) if variant in by_variant]
        symbols[word] = known[0] if known else chr(len(symbols))
        if count > 1 and len(variants) > 4:
            variants.append(word[1:])  # Only a word that already repeats: a list of rhymes is no loop.
        by_variant.update(dict.fromkeys(variants, symbols[word]))
    return symbols

"""How much a text repeats itself, by the measures of the Repeat Curse paper."""

import math
import re
from collections import Counter
from itertools import pairwise

import numpy as np

from duc_guard.text.characters import COMMA, SPACE, decode, fold, unspaced

_SEGMENT_END = re.compile(r"[.!?;\n。！？；]+")


def words(text: str) -> list[str]:
    """Lower-case words without punctuation. In a script without spaces, each character is a word."""
    codes = fold(text.replace("'", "").replace("’", ""))
    codes[codes <= COMMA] = SPACE
    if not text.isascii() and (alone := unspaced(codes)).any():
        padded = np.full((len(codes), 3), SPACE, np.uint32)
        padded[:, 1] = codes
        codes = padded[np.stack([alone, np.ones_like(alone), alone], axis=1)]
    return decode(codes).split()


def _ngram_counts(text: str, n: int) -> list[int]:
    units = words(text)
    counts = Counter(units) if n == 1 else Counter(zip(*(units[i:] for i in range(n)), strict=False))
    return list(counts.values())


def repeat_score(text: str, n: int = 1, w: float = 1.0) -> float:
    """The weighted n-gram rate (equation 6): at w = 1, the share of n-grams that occur more than once."""
    counts = _ngram_counts(text, n)
    total = sum(counts) if w == 1 else sum(count**w for count in counts)
    return (total - counts.count(1)) / total if counts else 0.0


def normalised_entropy(text: str, n: int = 1) -> float:
    """Entropy of the n-grams over that of as many distinct ones (equation 7): 1 when nothing repeats."""
    counts = _ngram_counts(text, n)
    total = sum(counts)
    if total < 2:
        return 1.0
    return 1 - sum(count * math.log2(count) for count in counts) / (total * math.log2(total))


def self_bleu(text: str) -> float:
    """The mean over sentences of BLEU's clipped 1-gram precision against all the other sentences."""
    sentences = [counts for part in _SEGMENT_END.split(text) if (counts := Counter(words(part)))]
    if not sentences:
        return 0.0
    # A word is clipped at its highest count elsewhere, so the top two counts are all that matter.
    top_two: dict[str, list[int]] = {}
    for sentence in sentences:
        for word, count in sentence.items():
            top_two[word] = sorted([*top_two.get(word, [0]), count])[-2:]
    precisions = (
        sum(min(count, top_two[word][0]) for word, count in sentence.items()) / sentence.total()
        for sentence in sentences
    )
    return sum(precisions) / len(sentences)


def repeated_pair_share(text: str, before: str = "") -> float:
    """The share of word pairs in `text` that occurred earlier, in `before` or in `text` itself."""
    pairs = list(pairwise(words(text)))
    fresh = set(pairs).difference(pairwise(words(before)))
    return 1 - len(fresh) / len(pairs) if pairs else 0.0

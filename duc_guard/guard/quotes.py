"""Remembers what each prompt repeats, which a reply may copy, and how many items it lists for answering."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from duc_guard.guard.phrases import WORDS_KEY, prompt_shape_keys
from duc_guard.guard.vocabulary import Kind, Vocabulary

BUCKETS = 1024
MIN_COPIES = 3  # The gate allows two copies of anything.
COUNTER_END = 6  # The most tokens from the start of a line to the end of its counter, as in `Review 12:`.


class Quotes:
    def __init__(self, vocabulary: Vocabulary, slots: int) -> None:
        self._shapes = vocabulary.shapes.cpu().numpy()
        self._kinds = vocabulary.kinds.cpu().numpy()
        self.listed = torch.zeros(slots, dtype=torch.int32, device=vocabulary.shapes.device)
        self._table = torch.zeros((slots, BUCKETS, 2), dtype=torch.int32, device=vocabulary.shapes.device)

    def admit(self, slot: int, prompt: Sequence[int]) -> None:
        table = np.zeros((BUCKETS, 2), dtype=np.int32)
        listed = 0
        if len(prompt) >= WORDS_KEY:
            tokens = np.fromiter(prompt, np.int64, len(prompt))
            listed = _list_items(self._kinds.take(tokens, axis=0, mode="clip").T)
            shapes = self._shapes.take(tokens, mode="clip")
            keys, counts = np.unique(prompt_shape_keys(shapes), return_counts=True)
            repeated = np.flatnonzero(counts >= MIN_COPIES)
            repeated = repeated[counts[repeated].argsort(kind="stable")]  # The most repeated wins a bucket.
            table[keys[repeated] % BUCKETS] = np.stack([keys[repeated], counts[repeated]], axis=1)
        self._table[slot].copy_(torch.from_numpy(table), non_blocking=True)
        self.listed[slot].fill_(listed)

    def copies(self, slots: Tensor, shape_keys: Tensor) -> Tensor:
        """How often each row's prompt holds its phrase, if it repeats it; otherwise 0."""
        keys, counts = self._table[slots, shape_keys % BUCKETS].unbind(1)
        return counts * (keys == shape_keys)


def _list_items(kinds: NDArray[np.bool_]) -> int:
    """The lines that begin with a counter or a bullet. `kinds` is [kinds, tokens]."""
    newline = kinds[Kind.NEWLINE]
    near_line_start = np.convolve(newline, np.ones(COUNTER_END - 1, np.bool_))[: len(newline) - 2]
    counters = near_line_start & (kinds[Kind.NUMBER] | kinds[Kind.NUMERAL])[1:-1] & kinds[Kind.MARKER, 2:]
    bullets = newline[:-1] & (kinds[Kind.SEPARATOR] & ~kinds[Kind.SPACE])[1:]
    return int(counters.sum() + bullets.sum())

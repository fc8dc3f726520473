"""Remembers what each prompt repeats, so that a reply may copy it just as often."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from duc_guard.guard.phrases import WORDS_KEY, prompt_shape_keys
from duc_guard.guard.vocabulary import Vocabulary

BUCKETS = 1024
MIN_COPIES = 3  # The gate allows two copies of anything.


class Quotes:
    def __init__(self, vocabulary: Vocabulary, slots: int) -> None:
        self._shapes = vocabulary.shapes.cpu().numpy()
        self._table = torch.zeros((slots, BUCKETS, 2), dtype=torch.int32, device=vocabulary.shapes.device)

    def admit(self, slot: int, prompt: Sequence[int]) -> None:
        table = np.zeros((BUCKETS, 2), dtype=np.int32)
        if len(prompt) >= WORDS_KEY:
            shapes = self._shapes.take(np.fromiter(prompt, np.int64, len(prompt)), mode="clip")
            keys, counts = np.unique(prompt_shape_keys(shapes), return_counts=True)
            repeated = np.flatnonzero(counts >= MIN_COPIES)
            repeated = repeated[counts[repeated].argsort(kind="stable")]  # The most repeated wins a bucket.
            table[keys[repeated] % BUCKETS] = np.stack([keys[repeated], counts[repeated]], axis=1)
        self._table[slot].copy_(torch.from_numpy(table), non_blocking=True)

    def copies(self, slots: Tensor, shape_keys: Tensor) -> Tensor:
        """How often each row's prompt holds its phrase, if it repeats it; otherwise 0."""
        keys, counts = self._table[slots, shape_keys % BUCKETS].unbind(1)
        return counts * (keys == shape_keys)

"""The usual remedies. Each penalty takes one strength per reply, so that a sweep is one batch."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from duc_guard.calibration.generation import Guide, Step
from duc_guard.calibration.guides import Guarded
from duc_guard.calibration.model import LanguageModel

DRY_BASE, DRY_ALLOWED, DRY_LONGEST = 1.75, 2, 50
DRY_BREAKERS = ("\n", ":", '"', "*")
LZ_WINDOW, LZ_BUFFER = 512, 32
DETECTED_PATTERNS = range(4, 257)  # vLLM's min_pattern_size to max_pattern_size.


class Penalty(Guide):
    """Leaves alone the replies whose strength is 0."""

    reads_prompt = True

    def __init__(self, model: LanguageModel, strengths: Sequence[float]) -> None:
        self._strengths = torch.tensor(strengths, dtype=torch.float32, device=model.device)

    def strengths(self, step: Step) -> Tensor:
        return self._strengths[step.items]

    def adjust_(self, step: Step, logits: Tensor) -> None:
        strengths = self.strengths(step)
        rows = strengths.nonzero()[:, 0]
        if not len(rows):
            return
        lengths = (step.mask.sum(1) if self.reads_prompt else step.reply_lengths)[rows, None]
        recent = step.tokens[rows].flip(1)[:, : max(int(lengths.max()), 1)]
        recent = recent.masked_fill(torch.arange(recent.shape[1], device=rows.device) >= lengths, -1)
        places = rows[:, None] * logits.shape[1] + recent.clamp(min=0)
        flat = logits.view(-1)
        lowered = self.lower(flat[places], recent, strengths[rows, None], logits.shape[1])
        flat.scatter_reduce_(0, places[recent >= 0], lowered[recent >= 0], "amin")

    def lower(self, logits: Tensor, recent: Tensor, strengths: Tensor, vocabulary: int) -> Tensor:
        """New logits for the `recent` tokens (newest first, padded with -1). A token's lowest counts."""
        raise NotImplementedError


def _match_lengths(recent: Tensor, longest: int) -> Tensor:
    """For each recent token, how many of those before it equal the newest ones. -1 matches nothing."""
    padded = functional.pad(recent, (0, longest), value=-1)
    newest = padded[:, None, :longest]
    differs = (padded[:, 1:].unfold(1, longest, 1) != newest) | (newest < 0)
    countdown = torch.arange(longest, 0, -1, dtype=torch.int16, device=recent.device)
    return longest - (differs * countdown).amax(2).long()


class RepetitionPenalty(Penalty):
    def lower(self, logits: Tensor, recent: Tensor, strengths: Tensor, vocabulary: int) -> Tensor:
        return torch.where(logits > 0, logits / strengths, logits * strengths)


class FrequencyPenalty(Penalty):
    reads_prompt = False

    def lower(self, logits: Tensor, recent: Tensor, strengths: Tensor, vocabulary: int) -> Tensor:
        ordered, wanted = recent.sort().values.contiguous(), recent.contiguous()
        counts = torch.searchsorted(ordered, wanted, right=True) - torch.searchsorted(ordered, wanted)
        return logits - strengths * counts


class NoRepeatNgram(Penalty):
    def lower(self, logits: Tensor, recent: Tensor, strengths: Tensor, vocabulary: int) -> Tensor:
        return logits.masked_fill(_match_lengths(recent, int(strengths.max())) + 1 >= strengths, -math.inf)


class Dry(Penalty):
    def __init__(self, model: LanguageModel, strengths: Sequence[float]) -> None:
        super().__init__(model, strengths)
        # The letter gives each breaker the token that it has inside a text.
        breakers = [model.tokenizer.encode(f"a{mark}", add_special_tokens=False)[-1] for mark in DRY_BREAKERS]
        self._breakers = torch.tensor(breakers, device=model.device)

    def lower(self, logits: Tensor, recent: Tensor, strengths: Tensor, vocabulary: int) -> Tensor:
        breaks = torch.isin(recent, self._breakers)
        matches = _match_lengths(recent.masked_fill(breaks, -1), DRY_LONGEST)
        return logits - strengths * DRY_BASE ** (matches - DRY_ALLOWED) * ((matches >= DRY_ALLOWED) & ~breaks)


class GatedDry(Dry):
    """DRY while the gate of `guarded` is open."""

    def __init__(self, model: LanguageModel, strengths: Sequence[float], guarded: Guarded) -> None:
        super().__init__(model, strengths)
        self._guarded = guarded

    def strengths(self, step: Step) -> Tensor:
        return super().strengths(step) * (self._guarded.levels(step) > 0)


class LzPenalty(Penalty):
    reads_prompt = False

    def lower(self, logits: Tensor, recent: Tensor, strengths: Tensor, vocabulary: int) -> Tensor:
        lengths = _match_lengths(recent, LZ_BUFFER - 1) + 1
        distances = torch.arange(1, recent.shape[1] + 1, device=recent.device)
        saved_bits = (math.log2(vocabulary) - (distances * lengths).log2() / lengths).clamp(min=0)
        return logits - strengths * saved_bits * (distances <= LZ_WINDOW)


PENALTIES: dict[str, type[Penalty]] = {
    "repetition_penalty": RepetitionPenalty,
    "frequency_penalty": FrequencyPenalty,
    "no_repeat_ngram": NoRepeatNgram,
    "dry": Dry,
    "lz": LzPenalty,
}


def detected_at(reply: Sequence[int], min_count: int) -> int | None:
    """The length at which vLLM's repetition_detection ends this reply, if it does."""
    tokens = np.array(reply)
    ends = []
    for period in DETECTED_PATTERNS:
        if period * min_count > len(reply):
            break
        repeats = (tokens[period:] == tokens[:-period]).tobytes()
        if (start := repeats.find(b"\1" * (period * (min_count - 1)))) >= 0:
            ends.append(start + period * min_count)
    return min(ends, default=None)

"""Batched generation that drops finished replies, and that remedies and experiments can guide."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import DynamicCache, DynamicLayer

from duc_guard.calibration.cpu import cache_dtype
from duc_guard.calibration.model import LanguageModel, Tokens

BATCH_TOKENS = 49_152  # Bounds the KV cache: replies in a batch times their full length.
MAX_BATCH = 192
DROP_SHARE = 0.12  # Finished rows stay until there are this many, since dropping them copies the cache.


@dataclass
class Step:
    """The batch before one forward pass."""

    items: Tensor  # Each row's position in the list of prompts.
    tokens: Tensor  # [rows, length]: prompt and reply so far, padded on the left.
    mask: Tensor
    reply_lengths: Tensor
    first: bool  # The pass covers all of `tokens`; later ones cover the last token.


class Guide:
    """Takes part in generation, but never edits a prompt: equal prompts share one forward pass."""

    def attached(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def before_forward(self, step: Step) -> None:
        pass

    def adjust_(self, step: Step, logits: Tensor) -> None:
        pass

    def stops(self, step: Step) -> Tensor | bool:
        """The rows for which the token being chosen is the last."""
        return False


@torch.no_grad()
def generate(
    model: LanguageModel,
    prompts: Sequence[Tokens],
    max_tokens: int,
    guides: Sequence[Guide] = (),
    *,
    starts: Sequence[Tokens] | None = None,
    total: bool = False,
    temperature: float | Sequence[float] = 0.0,
    seed: int = 0,
    advance: Callable[[int], None] = lambda replies: None,
) -> list[Tokens]:
    """Each reply: its start, if given, then up to `max_tokens` new tokens, with the end token if it came.

    With `total`, the start counts towards `max_tokens`.

    A reply's random draws depend on `seed` and its place in `prompts`, not on the batch or the guides.
    """
    starts = starts or [[] for _ in prompts]
    lengths = [len(prompt) + len(start) for prompt, start in zip(prompts, starts, strict=True)]
    draws = torch.rand((len(prompts), max_tokens), generator=torch.Generator().manual_seed(seed))
    sampler = _Sampler(
        torch.tensor(temperature).expand(len(prompts)).to(model.device), draws.to(model.device)
    )
    replies = [list(start) for start in starts]
    with ExitStack() as hooks:
        for guide in guides:
            hooks.enter_context(guide.attached())
        for items in _batches(lengths, max_tokens):
            tokens, mask = model.pad([prompts[item] + starts[item] for item in items], left=True)
            reply_lengths = torch.tensor([len(starts[item]) for item in items], device=model.device)
            step = Step(torch.tensor(items, device=model.device), tokens, mask, reply_lengths, first=True)
            budgets = max_tokens - total * reply_lengths
            _run(model, step, budgets, guides, sampler, replies, advance)
    return replies


def _batches(lengths: Sequence[int], max_tokens: int) -> list[list[int]]:
    """Items of like length, so that little is padding."""
    batches: list[list[int]] = []
    for item in sorted(range(len(lengths)), key=lengths.__getitem__):
        batch = batches[-1] if batches else None
        full = lengths[item] + max_tokens
        if (
            batch is None
            or len(batch) >= min(MAX_BATCH, BATCH_TOKENS // full)
            or (len(batch) >= MAX_BATCH // 4 and lengths[item] > lengths[batch[0]] + max(max_tokens // 2, 16))
        ):
            batches.append([item])
        else:
            batch.append(item)
    return batches


@dataclass
class _Sampler:
    temperatures: Tensor
    draws: Tensor

    def choose(self, logits: Tensor, items: Tensor, count: int) -> Tensor:
        tokens = logits.argmax(-1)
        warm = self.temperatures[items].nonzero()[:, 0]
        if len(warm):
            cumulative = (logits[warm] / self.temperatures[items[warm], None]).softmax(-1).cumsum(-1)
            draws = self.draws[items[warm], count, None] * cumulative[:, -1:]
            tokens[warm] = torch.searchsorted(cumulative, draws, right=True)[:, 0].clamp(
                max=logits.shape[1] - 1
            )
        return tokens


def _run(
    model: LanguageModel,
    step: Step,
    budgets: Tensor,
    guides: Sequence[Guide],
    sampler: _Sampler,
    replies: list[Tokens],
    advance: Callable[[int], None],
) -> None:
    max_tokens = int(budgets.max())
    cache = DynamicCache(config=model.network.config)
    capacity = step.tokens.shape[1] + max_tokens
    cache.layers = [
        _ReservedLayer(capacity, cache_dtype(model.network)) if type(layer) is DynamicLayer else layer
        for layer in cache.layers
    ]
    ends = torch.tensor(model.end_tokens, device=model.device)
    running = torch.ones_like(step.items, dtype=torch.bool)
    for count in range(max_tokens):
        for guide in guides:
            guide.before_forward(step)
        new = slice(0 if step.first else -1, None)
        lengths = step.mask.cumsum(1)
        shared = step.first and _one_prompt(step)
        rows = slice(1 if shared else None)
        logits = model.network(
            input_ids=step.tokens[rows, new],
            attention_mask=step.mask[rows],
            position_ids=(lengths[rows, new] - 1).clamp(0, model.context_length - 1),
            past_key_values=cache,
            logits_to_keep=1,
        ).logits[:, -1]
        logits = logits.to(model.device, torch.float32)
        if shared:
            cache.reorder_cache(torch.zeros_like(step.items))  # type: ignore[arg-type]
            logits = logits.repeat(len(step.items), 1)
        for guide in guides:
            guide.adjust_(step, logits)
        chosen = sampler.choose(logits, step.items, count)
        for item, token in zip(step.items[running].tolist(), chosen[running].tolist(), strict=True):
            replies[item].append(token)

        done = (
            torch.isin(chosen, ends) | (lengths[:, -1] + 1 >= model.context_length) | (count + 1 >= budgets)
        )
        for guide in guides:
            done |= guide.stops(step)
        advance(int((running & done).sum()))
        running &= ~done
        if not running.any():
            return
        tokens = torch.cat([step.tokens, chosen[:, None]], 1)
        mask = torch.cat([step.mask, torch.ones_like(running[:, None])], 1)
        kept: Tensor | slice = slice(None)
        if running.float().mean() < 1 - DROP_SHARE:
            kept = running.nonzero()[:, 0]
            cache.reorder_cache(kept)  # type: ignore[arg-type]
        step = Step(step.items[kept], tokens[kept], mask[kept], step.reply_lengths[kept] + 1, first=False)
        running, budgets = running[kept], budgets[kept]


def _one_prompt(step: Step) -> bool:
    return bool(step.mask.all() & (step.tokens == step.tokens[0]).all() & ~step.reply_lengths.any())


class _ReservedLayer(DynamicLayer):
    """A cache layer that writes into reserved memory instead of copying itself for every token."""

    def __init__(self, capacity: int, dtype: torch.dtype | None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._capacity, self._dtype, self._length = capacity, dtype, 0
        self._reserved: list[Tensor] = []

    def update(
        self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        if not self._reserved:
            self.lazy_initialization(key_states, value_states)
            self._reserved = [
                new.new_empty((*new.shape[:2], self._capacity, new.shape[3]), dtype=self._dtype)
                for new in (key_states, value_states)
            ]
        start, self._length = self._length, self._length + key_states.shape[2]
        for reserved, new in zip(self._reserved, (key_states, value_states), strict=True):
            reserved[:, :, start : self._length] = new
        self.keys, self.values = (reserved[:, :, : self._length] for reserved in self._reserved)
        return (self.keys, self.values) if start else (key_states, value_states)

    def reorder_cache(self, beam_idx: Tensor) -> None:
        rows = len(beam_idx)
        for index, reserved in enumerate(self._reserved):
            kept = reserved[beam_idx.to(reserved.device), :, : self._length]
            fits = rows <= len(reserved)
            self._reserved[index] = (
                reserved[:rows] if fits else reserved.new_empty((rows, *reserved.shape[1:]))
            )
            self._reserved[index][:, :, : self._length] = kept

"""What calibration and evaluation measure of replies."""

from collections.abc import Sequence
from itertools import batched

import torch
from torch.nn import functional

from duc_guard.calibration.model import LanguageModel

CONTEXT_TOKENS = 96
BATCH = 8


@torch.no_grad()
def new_text_losses(
    model: LanguageModel, contexts: Sequence[str], texts: Sequence[str]
) -> list[float | None]:
    """Each text's mean loss on the tokens that end a new 3-gram, or None if it has none.

    Repeated text is left out, since any model finds it easy.
    """
    losses: list[float | None] = []
    for batch in batched(zip(contexts, texts, strict=True), BATCH, strict=False):
        sequences, chosen = [], []
        for context, text in batch:
            tokens = model.tokenizer.encode(context + text, verbose=False)
            begin = max(len(model.tokenizer.encode(context, verbose=False)), 2)
            dropped = max(begin - CONTEXT_TOKENS, 0)
            seen: set[tuple[int, ...]] = set()
            new = [False] * len(tokens)
            for index in range(2, len(tokens)):
                trigram = tuple(tokens[index - 2 : index + 1])
                new[index] = index >= begin and trigram not in seen
                seen.add(trigram)
            sequences.append(tokens[dropped:][: model.context_length])
            chosen.append(new[dropped:][: model.context_length])
        padded, _ = model.pad(sequences)
        targets = model.pad(chosen)[0].bool()
        if not targets.any():
            losses += [None] * len(sequences)
            continue
        logits = model.logits_at(padded[:, :-1], targets[:, 1:])
        each = functional.cross_entropy(logits, padded[targets].to(logits.device), reduction="none")
        losses += [float(part.mean()) if len(part) else None for part in each.split(targets.sum(1).tolist())]
    return losses

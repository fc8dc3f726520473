"""Finds the layers behind repetition, by the paper's logit-difference attribution."""

from collections.abc import Container, Sequence
from contextlib import ExitStack

import torch
from torch import Tensor

from duc_guard.calibration.model import LanguageModel
from duc_guard.guard.stream import on_stream

# A text that is repeating, the word that would go on repeating, and a word that would not.
TEMPLATES = (
    ("She called Maria Maria Maria Maria Maria", " Maria", " yesterday"),
    ("A river is water that a river is water that a river is water that a", " river", " city"),
    ("The shop sells bread and bread and bread and bread and", " bread", " milk"),
    ("Light travels fast. Light travels fast. Light travels fast. Light travels", " fast", " through"),
    ("Music music music is a thing that music is a thing that music is a thing that", " music", " people"),
    ("He went to the door to the door to the door to the", " door", " garden"),
    ("Iron is a metal is a metal is a metal is a", " metal", " common"),
    ("We need more time because we need more time because we need more time because", " we", " the"),
)


@torch.no_grad()
def attribute(model: LanguageModel) -> list[float]:
    """Each block's mean contribution, from block 1, to the repeating token's lead over the other."""
    return torch.stack([_contributions(model, *template) for template in TEMPLATES]).mean(0).tolist()


def _contributions(model: LanguageModel, text: str, repeating: str, other: str) -> Tensor:
    # Cut where the two continuations part, so that a word may be any number of tokens.
    first, second = (model.tokenizer.encode(text + word) for word in (repeating, other))
    cut = next(index for index, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1])
    streams: list[Tensor] = []
    with ExitStack() as hooks:
        for layer in range(1, len(model.blocks) + 1):
            hooks.enter_context(
                on_stream(model.blocks, layer, lambda s: streams.append(s[0, -1].float().cpu()))
            )
        model.network(input_ids=model.pad([first[:cut]])[0], use_cache=False)

    # The gradient is the paper's direction: the unembedding difference, through the final norm's scale.
    with torch.enable_grad():
        final = streams[-1].clone().requires_grad_()
        with on_stream(model.blocks, len(model.blocks), lambda s: final.to(s).expand_as(s)):
            logits = model.network(input_ids=model.pad([first[:1]])[0], use_cache=False).logits[0, 0].float()
        lead = logits[first[cut]] - logits[second[cut]]
        (direction,) = torch.autograd.grad(lead, final)
    # A norm's gradient lacks the part along its input; with it, the contributions sum to the lead.
    direction = direction + lead.item() * streams[-1] / streams[-1].square().sum()
    return torch.mv(torch.stack(streams).diff(dim=0), direction)


def top_layers(
    contributions: Sequence[float], count: int, spread: bool, among: Container[int] | None = None
) -> list[int]:
    """The streams that enter the blocks that contribute most.

    `spread` keeps them apart, so that their edits overlap less, and starts from the last block's output,
    where an edit acts directly on the choice of token.
    """
    gap = max((len(contributions) + 1) // 10, 2) if spread and len(contributions) >= 2 * count else 1
    last = len(contributions) + 1
    chosen = [last] if spread and (among is None or last in among) else []
    for layer in sorted(range(1, len(contributions) + 1), key=lambda layer: -contributions[layer - 1]):
        if among is not None and layer not in among:
            continue
        if len(chosen) < count and all(abs(layer - other) >= gap for other in chosen):
            chosen.append(layer)
    return sorted(chosen)

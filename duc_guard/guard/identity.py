"""Recognises a model by its shape, vocabulary and weights, since its name may be a folder's."""

import hashlib
from typing import Any

import torch
from torch import nn

from duc_guard.errors import UserError
from duc_guard.guard.manifest import ModelIdentity

FINGERPRINT_SIZE = 64
FINGERPRINT_TOLERANCE = 0.01  # Relative; bfloat16 rounds by 0.004.


def identify(name: str, config: Any, tokenizer: Any) -> ModelIdentity:
    text = config.get_text_config()
    # Added tokens differ between copies of one model, such as a quantised one with a padding token.
    pieces = tokenizer.convert_ids_to_tokens(list(range(tokenizer.vocab_size)))
    return ModelIdentity(
        name=name,
        model_type=text.model_type,
        layers=text.num_hidden_layers,
        width=text.hidden_size,
        vocabulary_digest=hashlib.sha256(repr(pieces).encode()).hexdigest()[:16],
    )


def fingerprint(block: nn.Module, width: int) -> list[float]:
    """Evenly spaced entries of a block's first normalisation weight."""
    for name, weight in block.named_parameters():
        if (
            name.endswith("weight")
            and weight.shape == (width,)
            and name.startswith(("input_layernorm", "ln_1"))
        ):
            entries = torch.linspace(0, width - 1, FINGERPRINT_SIZE).long()
            return [round(value, 5) for value in weight.detach().float().cpu()[entries].tolist()]
    return []


def mismatch(expected: ModelIdentity, served: ModelIdentity) -> str | None:
    for field in ("model_type", "layers", "width", "vocabulary_digest"):
        if (ours := getattr(expected, field)) != (theirs := getattr(served, field)):
            return f"its {field.replace('_', ' ')} is {theirs}, not {ours}"
    return None


def require_fit(expected: ModelIdentity, served: ModelIdentity) -> None:
    if reason := mismatch(expected, served):
        raise UserError(f"the guard was made for {expected.name}, which {served.name} is not: {reason}")


def same_weights(expected: list[float], found: list[float]) -> bool:
    if not expected or len(expected) != len(found):
        return True
    ours, theirs = torch.tensor(expected), torch.tensor(found)
    return bool((ours - theirs).norm() <= FINGERPRINT_TOLERANCE * ours.norm())

"""The three things that are fitted: feature gains, a steering vector, and a map of the probe subspace.

Each keeps its parameters in units where one learning rate suits them all.
"""

from collections.abc import Sequence
from functools import partial
from typing import TypedDict

import torch
from torch import Tensor

from duc_guard.guard.edit import NO_THRESHOLD, Edit, Term
from duc_guard.guard.manifest import Mix

SPARSITY = 0.02
OFFSET_UNIT = 0.02  # Of a feature's largest activation.
SALIENCY_DECAY = 0.99  # Per gradient, so that later steps count for more.
MAP_UNIT = 0.15


def with_term(edit: Edit, term: Term, gains: Tensor | None = None, offsets: Tensor | None = None) -> Edit:
    changed = {}
    for name, row in (("gains", gains), ("offsets", offsets)):
        if row is not None:
            table = getattr(edit, name)
            changed[name] = torch.cat([table[:term], row[None].to(table), table[term + 1 :]])
    return edit.with_tensors(**changed)


def _note_saliency(saliency: Tensor, parameter: Tensor) -> None:
    assert parameter.grad is not None
    saliency.mul_(SALIENCY_DECAY).add_((parameter.detach() * parameter.grad).square())


class FeatureLearner:
    """Gains and offsets on SAE features (`Term.FEATURES`), or offsets alone (`Term.STEERING`)."""

    def __init__(
        self, edits: Sequence[Edit], maxima: Sequence[Tensor], term: Term, device: torch.device
    ) -> None:
        self.mix = Mix(features=1) if term == Term.FEATURES else Mix(steering=1)
        self._term, self._edits = term, [edit.copy_to(device, torch.float32) for edit in edits]
        self._units = [OFFSET_UNIT * maximum.to(device).clamp(min=1e-6) for maximum in maxima]
        self._gains = [edit.gains[term].clone().requires_grad_(term == Term.FEATURES) for edit in self._edits]
        self._offsets = [
            (edit.offsets[term] / unit).requires_grad_()
            for edit, unit in zip(self._edits, self._units, strict=True)
        ]
        # Per unit, an estimate of what the loss would rise by without it.
        self.saliencies = [torch.zeros_like(unit) for unit in self._units]
        if term == Term.FEATURES:  # Steering keeps the features' units, so it needs none.
            for saliency, parameter in zip(self.saliencies * 2, self._gains + self._offsets, strict=True):
                parameter.register_post_accumulate_grad_hook(partial(_note_saliency, saliency))

    def parameters(self) -> list[Tensor]:
        return [tensor for tensor in (*self._gains, *self._offsets) if tensor.requires_grad]

    def edits(self) -> list[Edit]:
        parts = zip(self._edits, self._gains, self._offsets, self._units, strict=True)
        return [with_term(edit, self._term, gains, offsets * unit) for edit, gains, offsets, unit in parts]

    def penalty(self) -> Tensor:
        return torch.cat(self.parameters()).abs().mean().mul(SPARSITY)


def most_useful(saliency: Tensor, required: Tensor, count: int) -> Tensor:
    """The positions of `count` units: those that are `required`, then the most salient."""
    ranking = saliency.masked_fill(required, torch.inf).argsort(descending=True, stable=True)
    return ranking[:count].sort().values


class Subspace(TypedDict):
    layer: int
    basis: Tensor  # [rank, width], orthonormal.
    mean: Tensor  # Of the stream's coordinates in it.
    spread: Tensor


class ProbeLearner:
    """Rewrites the stream's coordinates in the previous-token subspace by an affine map, and nothing else.

    A map of -1 would erase the subspace. A learned one can also swap in other tokens' information.
    """

    mix = Mix(probe=1)
    saliencies: Sequence[Tensor] = ()

    def __init__(self, subspaces: Sequence[Subspace], device: torch.device) -> None:
        self._subspaces, self._device = subspaces, device
        ranks = [len(subspace["basis"]) for subspace in subspaces]
        self._maps = [torch.zeros((rank, rank + 1), device=device, requires_grad=True) for rank in ranks]

    def parameters(self) -> list[Tensor]:
        return self._maps

    def edits(self) -> list[Edit]:
        return [
            self._edit(subspace, affine) for subspace, affine in zip(self._subspaces, self._maps, strict=True)
        ]

    def _edit(self, subspace: Subspace, affine: Tensor) -> Edit:
        basis, mean, spread = (subspace[name].to(self._device) for name in ("basis", "mean", "spread"))
        linear = MAP_UNIT * spread[:, None] * affine[:, :-1] / spread
        blank = torch.zeros((len(Term), len(basis)), device=self._device)
        edit = Edit(
            subspace["layer"],
            encoder=linear @ basis,
            bias=spread * affine[:, -1] - linear @ mean,
            threshold=torch.full_like(mean, NO_THRESHOLD),
            decoder=basis,
            gains=blank,
            offsets=blank,
        )
        return with_term(edit, Term.PROBE, gains=torch.ones_like(mean))

    def penalty(self) -> float:
        return 0.0

"""Turns an SAE from sae_lens into plain tensors, and measures how well it fits."""

from typing import Any, TypedDict

import torch
from torch import Tensor

from duc_guard.calibration.activations import Activations
from duc_guard.guard.edit import Edit, Term


class Dictionary(TypedDict):
    """A whole SAE at one layer, as an edit that does nothing yet, with its features' statistics."""

    edit: Edit
    source: str
    explained_variance: float
    active_features: float
    maximum: Tensor
    clean_mean: Tensor
    loop_mean: Tensor


def as_edit(sae: Any, layer: int) -> Edit:
    encoder, decoder = sae.W_enc.detach().float().T, sae.W_dec.detach().float()
    bias = sae.b_enc.detach().float()
    if sae.cfg.apply_b_dec_to_input:
        bias = bias - encoder @ sae.b_dec.detach().float()
    blank = torch.zeros((len(Term), len(decoder)), device=decoder.device)
    threshold = sae.threshold.detach().float().clamp(min=0)
    return Edit(
        layer, encoder=encoder, bias=bias, threshold=threshold, decoder=decoder, gains=blank, offsets=blank
    )


@torch.no_grad()
def survey(sae: Any, layer: int, source: str, activations: Activations) -> Dictionary:
    edit = as_edit(sae, layer)
    maximum = torch.zeros_like(edit.gains[0])
    sums = torch.zeros_like(edit.gains[:2])
    error = variance = active = 0.0
    for rows, stream in activations.chunks(layer):
        features = edit.activations(stream)
        looping = activations.looping[rows].to(stream.device)
        maximum = maximum.maximum(features.amax(0))
        sums += torch.stack([features[~looping].sum(0), features[looping].sum(0)])
        active += float((features > 0).sum())
        error += float((sae(stream) - stream).square().sum())
        variance += float((stream - stream.mean(0)).square().sum())
    loop_rows = int(activations.looping.sum())
    return Dictionary(
        edit=edit,
        source=source,
        explained_variance=1 - error / variance,
        active_features=active / len(activations),
        maximum=maximum,
        clean_mean=sums[0] / max(len(activations) - loop_rows, 1),
        loop_mean=sums[1] / max(loop_rows, 1),
    )

"""Turns an SAE from sae_lens into plain tensors, and measures how well it fits."""

from typing import Any, TypedDict, get_args

import torch
from torch import Tensor

from duc_guard.calibration.activations import Activations
from duc_guard.guard.edit import Edit, Normalisation, Term

ARCHITECTURES = ("standard", "gated", "jumprelu", "topk")


class Dictionary(TypedDict):
    """A whole SAE at one layer, as an edit that does nothing yet, with its features' statistics."""

    edit: Edit
    source: str
    explained_variance: float
    active_features: float
    maximum: Tensor
    clean_mean: Tensor
    loop_mean: Tensor


def as_edit(sae: Any, layer: int, centred: bool = False) -> Edit:
    """Any SAE is a JumpReLU, perhaps with a TopK. A `centred` one reads the stream less its mean."""
    encoder, bias, threshold, decoder = _as_jump_relu(sae)
    if sae.cfg.apply_b_dec_to_input:
        bias = bias - encoder @ sae.b_dec.detach()
    # The other kinds are folded into the weights by the time that sae_lens has loaded them.
    normalisation: Normalisation = "none"
    if sae.cfg.normalize_activations in get_args(Normalisation):
        normalisation = sae.cfg.normalize_activations
    if centred and normalisation == "constant_norm_rescale":  # A centred norm is a standard deviation.
        ratio = (1 - 1 / sae.cfg.d_in) ** 0.5
        normalisation, encoder, decoder = "layer_norm", encoder / ratio, decoder * ratio
    if centred or normalisation == "layer_norm":
        encoder = encoder - encoder.mean(1, keepdim=True)
    blank = torch.zeros((len(Term), len(decoder)), device=decoder.device)
    return Edit(
        layer,
        normalisation,
        sae.cfg.k if sae.cfg.architecture() == "topk" else None,
        encoder=encoder,
        bias=bias,
        threshold=threshold.clamp(min=0),
        decoder=decoder,
        gains=blank,
        offsets=blank,
    )


def _as_jump_relu(sae: Any) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Encoder, bias, threshold and decoder."""
    weights = {name: tensor.detach() for name, tensor in sae.state_dict().items()}
    encoder, decoder = weights["W_enc"].T, weights["W_dec"]
    if sae.cfg.architecture() == "gated":  # The gate and the magnitude read the same direction.
        scale, bias = weights["r_mag"].exp(), weights["b_mag"]
        return encoder * scale[:, None], bias, bias - scale * weights["b_gate"], decoder
    bias = weights["b_enc"]
    if sae.cfg.architecture() == "topk" and sae.cfg.rescale_acts_by_decoder_norm:
        norms = decoder.norm(dim=1, keepdim=True).clamp(min=1e-8)
        encoder, bias, decoder = encoder * norms, bias * norms[:, 0], decoder / norms
    return encoder, bias, weights.get("threshold", torch.zeros_like(bias)), decoder


@torch.no_grad()
def survey(sae: Any, layer: int, source: str, activations: Activations, centred: bool = False) -> Dictionary:
    edit = as_edit(sae, layer, centred)
    maximum = torch.zeros_like(edit.gains[0])
    sums = torch.zeros_like(edit.gains[:2])
    error = variance = active = 0.0
    for rows, stream in activations.chunks(layer):
        features = edit.activations(stream)
        looping = activations.looping[rows].to(stream.device)
        maximum = maximum.maximum(features.amax(0))
        sums += torch.stack([features[~looping].sum(0), features[looping].sum(0)])
        active += float((features > 0).sum())
        stream = stream - stream.mean(1, keepdim=True) if centred else stream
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

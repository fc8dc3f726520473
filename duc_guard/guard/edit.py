"""The one edit to the residual stream, of which every mode is a weighting."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

Normalisation = Literal["none", "layer_norm", "constant_norm_rescale"]
NO_THRESHOLD = -1e30  # Makes a unit linear, as a probe direction is.
TENSORS = ("encoder", "bias", "threshold", "decoder", "gains", "offsets")


class Term(IntEnum):
    """Rows of `gains` and `offsets`, and columns of the per-token weights."""

    FEATURES = 0
    STEERING = 1
    PROBE = 2
    INDUCTION = 3


class Edit:
    """Adds Σᵢ (gainᵢ · fᵢ(h) + offsetᵢ) · decoderᵢ to the stream h that enters block `layer`.

    A unit fᵢ is an SAE feature or a probe direction. A gain of -1 deactivates it; an offset steers.
    A TopK SAE keeps its whole encoder, with the edited units first, since its features compete.
    """

    encoder: Tensor  # [read units, width]
    bias: Tensor
    threshold: Tensor
    decoder: Tensor  # [units, width]
    gains: Tensor  # [terms, units]
    offsets: Tensor

    def __init__(
        self, layer: int, normalisation: Normalisation = "none", top_k: int | None = None, **tensors: Tensor
    ) -> None:
        self.layer, self.normalisation, self.top_k = layer, normalisation, top_k
        for name in TENSORS:
            setattr(self, name, tensors[name])

    @property
    def is_plain(self) -> bool:
        """Whether each unit reads the stream as it is, whatever the other units do."""
        return self.normalisation == "none" and not self.top_k

    @property
    def terms(self) -> set[Term]:
        """Those whose weight makes a difference."""
        return {term for term in Term if self.gains[term].any() or self.offsets[term].any()}

    def tensors(self) -> dict[str, Tensor]:
        return {name: getattr(self, name) for name in TENSORS}

    def with_tensors(self, **tensors: Tensor) -> Edit:
        return Edit(self.layer, self.normalisation, self.top_k, **(self.tensors() | tensors))

    def copy_to(self, device: torch.device | str, dtype: torch.dtype | None = None) -> Edit:
        return self.with_tensors(
            **{name: tensor.to(device, dtype) for name, tensor in self.tensors().items()}
        )

    def keep(self, units: Tensor) -> Edit:
        """The same edit on these units alone."""
        read = units
        if self.top_k:
            everything = torch.arange(len(self.encoder), device=units.device)
            read = torch.cat([units, everything[~torch.isin(everything, units)]])
        return self.with_tensors(
            encoder=self.encoder[read],
            bias=self.bias[read],
            threshold=self.threshold[read],
            decoder=self.decoder[units],
            gains=self.gains[:, units],
            offsets=self.offsets[:, units],
        )

    def activations(self, stream: Tensor) -> Tensor:
        """The units' values, in the stream's own scale."""
        if self.normalisation == "none":
            return self._encode(stream)
        if self.normalisation == "layer_norm":  # Centring is folded into the encoder.
            scale = stream.std(-1, keepdim=True) + 1e-5
        else:
            scale = stream.norm(dim=-1, keepdim=True) / stream.shape[-1] ** 0.5
        return self._encode(stream / scale) * scale

    def _encode(self, stream: Tensor) -> Tensor:
        drive = functional.linear(stream, self.encoder, self.bias)
        active = drive > self.threshold
        if self.top_k:
            active = active & (drive >= drive.topk(self.top_k).values[..., -1:])
            drive, active = drive[..., : len(self.decoder)], active[..., : len(self.decoder)]
        return drive * active

    def __call__(self, stream: Tensor, weights: Tensor) -> Tensor:
        """The change to the stream: exactly zero in rows whose weights, [..., terms], are zero."""
        amounts = self.activations(stream) * (weights @ self.gains) + weights @ self.offsets
        return (amounts @ self.decoder).nan_to_num(0.0, 0.0, 0.0)


def merge(edits: Sequence[Edit]) -> list[Edit]:
    """The edits of one layer, joined where they can share their two matrix products."""
    plain = [edit for edit in edits if edit.is_plain]
    if len(plain) < 2:
        return list(edits)
    joined = {
        name: torch.cat([getattr(edit, name) for edit in plain], int(name in ("gains", "offsets")))
        for name in TENSORS
    }
    return [*(edit for edit in edits if not edit.is_plain), plain[0].with_tensors(**joined)]

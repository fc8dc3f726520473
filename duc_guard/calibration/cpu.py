"""Faster, equivalent layers for a model that runs on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.activations import NewGELUActivation
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask
from transformers.pytorch_utils import Conv1D

from duc_guard.calibration.head import COPY_LIMIT, Linear, centre_head


def has_fast_bfloat16() -> bool:
    return bool(torch.cpu._is_avx512_bf16_supported())


def cache_dtype(network: Any) -> torch.dtype | None:
    """Attention from one query is twice as fast in float32 as in bfloat16."""
    return torch.float32 if network.config._attn_implementation == "grouped_sdpa" else None


def speed_up(network: Any) -> None:
    if network.config._attn_implementation == "sdpa":
        AttentionInterface.register("grouped_sdpa", _grouped_attention)
        AttentionMaskInterface.register("grouped_sdpa", sdpa_mask)
        network.config._attn_implementation = "grouped_sdpa"
    if not torch.backends.mkldnn.is_available() or network.num_parameters() > COPY_LIMIT:
        return
    centre_head(network, _PackedLinear)
    head = network.get_output_embeddings()
    for module in network.modules():
        if isinstance(module, NewGELUActivation):
            module.forward = nn.GELU("tanh").forward  # type: ignore[method-assign]
        elif module is not head and type(module) in (nn.Linear, Conv1D):
            weight = module.weight.T if isinstance(module, Conv1D) else module.weight
            module.forward = _PackedLinear(weight, module.bias)


class _PackedLinear(Linear):
    """oneDNN multiplies small batches by a prepacked weight up to three times faster."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__(weight, bias)
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 128)

    def __call__(self, inputs: Tensor) -> Tensor:
        if inputs.requires_grad:
            return super().__call__(inputs)
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, self._packed, self._bias, "none", [], "")
        return outputs


def _grouped_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
) -> Any:
    """While decoding, heads that share a key become its queries, so the cache is not copied for each."""
    batch, heads, length, size = query.shape
    if length > 1:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    grouped = query.reshape(batch, key.shape[1], -1, size).to(key.dtype)
    output = functional.scaled_dot_product_attention(
        grouped, key, value, attention_mask, scale=options.get("scaling")
    )
    return output.reshape(batch, 1, heads, -1).to(query.dtype), None

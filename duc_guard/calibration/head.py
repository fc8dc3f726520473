"""An output layer that keeps its precision in bfloat16."""

from typing import Any

from torch import Tensor
from torch.nn import functional

COPY_LIMIT = 10**9  # Parameters of a model whose weights may be kept twice.


class Linear:
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self._weight, self._bias = weight, bias

    def __call__(self, inputs: Tensor) -> Tensor:
        return functional.linear(inputs, self._weight, self._bias)


def centre_head(network: Any, linear: type[Linear] = Linear) -> None:
    """GPT-2's logits lie near -100, where bfloat16 has steps of 0.5. Their mean is kept apart, in float32."""
    if network.num_parameters() > COPY_LIMIT:
        return
    head = network.get_output_embeddings()
    mean = head.weight.float().mean(0, keepdim=True)
    centred = linear((head.weight - mean).to(head.weight.dtype), head.bias)

    def forward(inputs: Tensor) -> Tensor:
        inputs = inputs.to(mean.device)
        return centred(inputs).float().add_(inputs.float() @ mean.T)

    head.forward = forward

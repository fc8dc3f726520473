"""Where the residual stream lies in what a decoder block returns."""

import torch
from torch import Tensor, nn

from duc_guard.errors import UserError

type Output = Tensor | tuple[Tensor | None, ...]

# By the class that defines `forward`. A pair does not prove a sum, so each entry was read in vLLM's source.
_SUMMED = {  # (hidden, residual), which the next block adds up
    "DeepseekV2DecoderLayer",
    "Gemma2DecoderLayer",
    "Gemma3DecoderLayer",
    "GemmaDecoderLayer",
    "Glm4DecoderLayer",
    "Glm4MoeDecoderLayer",
    "Llama4DecoderLayer",
    "LlamaDecoderLayer",
    "MistralDecoderLayer",
    "MixtralDecoderLayer",
    "NemotronDecoderLayer",
    "OlmoeDecoderLayer",
    "Qwen2DecoderLayer",
    "Qwen2MoeDecoderLayer",
    "Qwen3DecoderLayer",
    "Qwen3MoeDecoderLayer",
    "Qwen3NextDecoderLayer",
    "Qwen3_5DecoderLayer",
    "TransformerBlock",  # gpt-oss
}
_WHOLE = {  # the stream itself, alone or first in a tuple
    "FalconDecoderLayer",
    "GPT2Block",
    "GPTJBlock",
    "Gemma4DecoderLayer",
    "GraniteDecoderLayer",
    "GraniteMoeDecoderLayer",
    "OPTDecoderLayer",
    "PhiMoEDecoderLayer",
}


def is_summed(block: nn.Module, dtype: torch.dtype) -> bool:
    owner = next(kind for kind in type(block).__mro__ if "forward" in vars(kind))
    if not owner.__module__.startswith("vllm.") or ".models.transformers" in owner.__module__:
        return False
    name = owner.__name__
    if name not in _SUMMED | _WHOLE:
        refused = name
    elif getattr(block, "mlp_output_is_partial", False):  # Each rank holds only its share of the stream.
        refused = f"{name} under tensor parallelism"
    elif name == "DeepseekV2DecoderLayer" and dtype == torch.float16:  # It rescales the stream.
        refused = f"{name} in float16"
    else:
        return name in _SUMMED
    raise UserError(f"a calibrated guard does not work with vLLM's {refused}; try --model-impl transformers")


def parts(output: Output, summed: bool) -> tuple[Tensor, Tensor | None]:
    """The tensor that takes the edit, and the one that the stream holds besides."""
    if isinstance(output, Tensor):
        return output, None
    assert output[0] is not None
    return output[0], output[1] if summed else None

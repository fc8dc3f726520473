"""In each family, the stream that vLLM edits is the one that transformers edits."""

import numpy as np
import pytest

from tests.support.engines import request
from tests.support.tiny import words

pytestmark = pytest.mark.slow
# The largest error allowed, as a share of what the edit does to the log-probabilities.
SHARE = {"float32": 0.001, "float16": 0.03, "bfloat16": 0.15}


@pytest.mark.parametrize(
    ("rig", "family", "backend", "dtype"),
    [
        ("0.32", "llama", "vllm", "bfloat16"),
        ("0.32", "llama", "transformers", "float16"),
        ("0.32", "qwen2", "vllm", "float32"),
        ("0.32", "qwen3", "vllm", "float16"),
        ("0.32", "mistral", "vllm", "float32"),
        ("0.32", "gemma2", "vllm", "float32"),
        ("0.32", "phi3", "auto", "float32"),
        ("0.32", "gpt2", "vllm", "float32"),
        ("0.32", "gpt_neox", "auto", "float32"),
        ("0.32", "qwen3_moe", "vllm", "float32"),
        ("0.32", "llava", "vllm", "float32"),
        ("0.36", "qwen2", "auto", "float32"),
        ("0.36", "qwen3", "vllm", "bfloat16"),
        ("0.36", "mistral", "vllm", "float16"),
        ("0.36", "gemma3_text", "vllm", "float32"),
        ("0.36", "phi3", "auto", "float32"),
        ("0.36", "gpt2", "vllm", "float32"),
        ("0.36", "gpt_neox", "auto", "float32"),
        ("0.36", "qwen3_moe", "vllm", "float32"),
        ("0.36", "llava", "vllm", "float32"),
    ],
)
def test_the_edit_lands_on_the_calibrated_stream(engines, tiny_models, rig, family, backend, dtype):
    model, prompt = tiny_models(family), words(10, 2)
    requests = [request(prompt, 12, "induce")]  # It needs no loop, and it reads the stream.
    # Triton's interpreter computes with bfloat16 as if it were an integer.
    on_gpu = "TracedEditor" if dtype == "bfloat16" else "KernelEditor"
    editor = on_gpu if rig == "0.36" else None
    result = engines.run(model, [requests], rig=rig, editor=editor, model_impl=backend, dtype=dtype)

    ((choice,),) = result["rounds"][0]
    _, edited = model.reference(prompt, 0, choice["tokens"], duc_guard="induce")
    _, unedited = model.reference(prompt, 0, choice["tokens"], duc_guard="off")
    effect = np.abs(np.subtract(edited, unedited)).max()
    assert np.abs(np.subtract(choice["logprobs"], edited)).max() < SHARE[dtype] * effect

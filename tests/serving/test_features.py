"""With the real gate, vLLM's other features change no token."""

import copy
import json
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from safetensors.torch import save_file

from duc_guard.guard.manifest import MODES
from tests.support.engines import NGRAM, request
from tests.support.rigs import environment
from tests.support.tiny import LAYERS, WIDTH, make_network, words

pytestmark = pytest.mark.slow
PROMPT = words(10, 2)
REQUESTS = [request(PROMPT, 64, mode) for mode in ("off", "on", "probe")] + [
    request(words(20, 1), 50, "induce")
]
CROWDED = {"max_model_len": 96, "num_gpu_blocks_override": 9, "max_num_batched_tokens": 24, "max_num_seqs": 4}
TENSOR, PIPELINE = {"tensor_parallel_size": 2}, {"pipeline_parallel_size": 2}
COMPILED = {"enforce_eager": False}
SET_UPS = {
    "0.32 tensor parallel": TENSOR,
    # On a CPU, an eager 0.32 skips the warm-up that its second stage needs.
    "0.32 pipeline parallel": PIPELINE | COMPILED | {"compilation_config": {"mode": 2, "backend": "eager"}},
    "0.32 compiled with speculation": COMPILED | {"speculative_config": NGRAM},
    "0.32-v2 runner V2": {},
    "0.36 tensor parallel": TENSOR,
    "0.36 pipeline parallel": PIPELINE,
    "0.36 speculation": {"speculative_config": NGRAM, "editor": "TracedEditor"},
    "0.36 compiled and asynchronous": COMPILED | {"editor": "KernelEditor", "asynchronous": True},
}


@pytest.mark.parametrize("name", SET_UPS)
def test_under_preemption_and_chunked_prefill(engines, tiny, name):
    set_up = SET_UPS[name]
    result = engines.run(tiny, [REQUESTS], rig=name.split()[0], **CROWDED, **set_up)
    assert result["counters"]["vllm:num_preemptions"] > 0
    if "speculative_config" in set_up:
        assert result["counters"]["vllm:spec_decode_num_accepted_tokens"] > 0
    assert (result["scheduler"] == "AsyncScheduler") == ("asynchronous" in set_up)
    assert result["rounds"][0][1][0]["note"]["acted"]
    tiny.check(REQUESTS, result["rounds"][0])


@pytest.mark.parametrize("rig", ["0.32", "0.36"])
def test_eagle_drafts(engines, tiny, tmp_path, rig):
    """The head passes on the target's state, so it drafts the last token again: right in some loops."""
    config = copy.deepcopy(tiny.network.config)
    config.num_hidden_layers = 1
    config.save_pretrained(tmp_path)
    block = make_network("llama").model.layers[0].state_dict()
    weights = {
        f"layers.0.{name}": 0.01 * value for name, value in block.items() if "input_layernorm" not in name
    }
    weights["fc.weight"] = torch.cat([torch.zeros(WIDTH, WIDTH), torch.eye(WIDTH)], 1)
    save_file(weights, tmp_path / "model.safetensors")
    requests = [request(words(10, 3), 60, mode) for mode in ("on", "probe")]

    drafts = {"method": "eagle", "model": str(tmp_path), "num_speculative_tokens": 2}
    result = engines.run(tiny, [requests], rig=rig, speculative_config=drafts, max_num_seqs=2)

    assert result["counters"]["vllm:spec_decode_num_accepted_tokens"] > 0
    assert all(choice["note"]["acted"] for (choice,) in result["rounds"][0])
    tiny.check(requests, result["rounds"][0])


def test_a_lora_adapter_beside_the_base_model(engines, tiny, tmp_path):
    """vLLM runs adapters in half precision only, so replies are compared along vLLM's own tokens."""
    merged, weights = make_network("llama"), {}  # It seeds the draws below too.
    for layer in range(LAYERS):
        down, up = 0.15 * torch.randn(8, WIDTH), 0.15 * torch.randn(WIDTH, 8)
        name = f"base_model.model.model.layers.{layer}.self_attn.o_proj"
        weights |= {f"{name}.lora_A.weight": down, f"{name}.lora_B.weight": up}
        merged.model.layers[layer].self_attn.o_proj.weight += up @ down
    save_file(weights, tmp_path / "adapter_model.safetensors")
    (tmp_path / "adapter_config.json").write_text(
        json.dumps({"r": 8, "lora_alpha": 8, "target_modules": ["o_proj"]})
    )
    requests = [request(PROMPT, 100, "on", lora=str(tmp_path)), request(PROMPT, 100, "on")]

    # vLLM's CPU kernels give a request with no adapter the last slot's, so one slot stays empty.
    result = engines.run(tiny, [requests], enable_lora=True, max_loras=2, max_lora_rank=8, dtype="float16")

    (adapted,), (base,) = result["rounds"][0]
    assert adapted["logprobs"] != pytest.approx(base["logprobs"], abs=0.2)
    for model, choice in ((replace(tiny, network=merged), adapted), (tiny, base)):
        assert choice["note"]["acted"]
        assert choice["logprobs"] == pytest.approx(model.reference(PROMPT, 0, choice["tokens"])[1], abs=0.05)


def test_a_prompt_prefilled_by_another_engine(engines, tiny, tmp_path):
    storage = {"shared_storage_path": str(tmp_path)}
    connector = {
        "kv_connector": "ExampleConnector",
        "kv_role": "kv_both",
        "kv_connector_extra_config": storage,
    }
    prompt = words(70, 6)
    engines.run(tiny, [[request(prompt, 1, "induce")]], kv_transfer_config=connector)
    requests = [request(prompt, 100, "on")]
    result = engines.run(tiny, [requests], kv_transfer_config=connector)
    assert result["rounds"][0][0][0]["cached"] == 64
    tiny.check(requests, result["rounds"][0])


def test_vllms_batch_command(tiny, tmp_path):
    body = {
        "model": "tiny",
        "messages": [{"role": "user", "content": " oak"}],
        "max_tokens": 100,
        "temperature": 0,
    }
    lines = [
        {
            "custom_id": mode,
            "method": "POST",
            "url": "/v1/chat/completions",
            "body": body | {"vllm_xargs": {"duc_guard": mode}},
        }
        for mode in MODES
    ]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, lines)))
    command = [sys.executable, "-m", "vllm.entrypoints.cli.main", "run-batch", "--model", tiny.folder]
    command += ["-i", tmp_path / "in.jsonl", "-o", tmp_path / "out.jsonl", "--served-model-name", "tiny"]
    command += ["--enforce-eager", "--dtype", "float32", "--kv-cache-memory-bytes", str(2**26)]
    subprocess.run(command, env=environment() | {"DUC_GUARD": str(tiny.guard)}, check=True, timeout=600)

    results = {
        line["custom_id"]: line["response"]
        for line in map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    }
    assert results.pop("induce")["status_code"] == 400
    prompt = tiny.tokenizer.apply_chat_template(
        body["messages"], add_generation_prompt=True, return_dict=False
    )
    for mode, response in results.items():
        expected = tiny.tokenizer.decode(
            tiny.reference(prompt, 100, duc_guard=mode)[0], skip_special_tokens=True
        ).removesuffix("\ufffd")  # vLLM withholds a character that the limit cuts in two.
        assert response["body"]["choices"][0]["message"]["content"] == expected

"""Real engines on a GPU, against transformers on the CPU and against plain vLLM."""

import pytest
import torch

from duc_guard.guard.manifest import MODES
from tests.support.engines import CROWDED, NGRAM, request
from tests.support.servers import SMALL, serving
from tests.support.tiny import words

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]
MIXED = [request(words(10 + seed, seed), 100, mode) for seed in (0, 2) for mode in MODES]
GRAPHS = {"enforce_eager": False}
SET_UPS = {
    "eager": {},
    "graphs": GRAPHS,
    "traced": GRAPHS | {"editor": "TracedEditor"},
    "preemption": GRAPHS | CROWDED,
    "speculation": GRAPHS | CROWDED | {"speculative_config": NGRAM},
}


@pytest.fixture(scope="module")
def tiny(tiny_models):
    return tiny_models("mistral")


@pytest.mark.parametrize("name", SET_UPS)
def test_each_mode_equals_transformers(engines, tiny, name):
    set_up, rounds = SET_UPS[name], [MIXED, MIXED[1:2]]
    result = engines.run(tiny, rounds, rig="gpu", **set_up)
    assert (result["counters"]["vllm:num_preemptions"] > 0) == ("num_gpu_blocks_override" in set_up)
    if "speculative_config" in set_up:
        assert result["counters"]["vllm:spec_decode_num_accepted_tokens"] > 0
    else:
        assert result["scheduler"] == "AsyncScheduler"
    for requests, outputs in zip(rounds, result["rounds"], strict=True):
        tiny.check(requests, outputs)


def test_an_unedited_reply_is_plain_vllms_in_bfloat16(engines, tiny):
    requests = [request(words(10 + seed, seed), 20, mode) for seed in range(4) for mode in ("off", "on")]
    ours, theirs = (
        engines.run(tiny, [requests], rig="gpu", guarded=guarded, dtype="bfloat16", **GRAPHS)["rounds"][0]
        for guarded in (True, False)
    )
    for (one,), (other,) in zip(ours, theirs, strict=True):
        assert (one["tokens"], one["logprobs"]) == (other["tokens"], other["logprobs"])


def test_the_server(tiny, tmp_path):
    flags = ["--guard", tiny.guard, "--dtype", "float32", "--gpu-memory-utilization", 0.02, *SMALL]
    with serving(tiny.folder, *flags, log=tmp_path / "log", rig="gpu") as server:
        for mode in ("off", "on"):
            reply = server.client.completions.create(
                model=str(tiny.folder),
                prompt=words(10, 2),
                max_tokens=100,
                temperature=0,
                extra_body={"vllm_xargs": {"duc_guard": mode}, "return_token_ids": True},
            )
            assert reply.choices[0].token_ids == tiny.reference(words(10, 2), 100, duc_guard=mode)[0]
        assert server.metric("ducguard_edited_tokens_total", mode="on") > 0

"""The newest release's own scheduler and runner V2, with Triton's interpreter in place of a GPU."""

from tests.support.engines import request
from tests.support.tiny import words


def test_the_guard_on_runner_v2_equals_transformers(engines, tiny):
    prompt = words(10, 2)
    requests = [request(prompt, 60, mode) for mode in ("off", "on")] + [request(words(20, 1), 50, "induce")]
    edited, _ = tiny.reference(prompt, 60, duc_guard="on")
    afterwards = [request(prompt + edited, 2, "off")]
    crowded = {"max_model_len": 96, "num_gpu_blocks_override": 7, "max_num_batched_tokens": 24}

    result = engines.run(
        tiny, [requests, afterwards], rig="0.36", editor="KernelEditor", max_num_seqs=4, **crowded
    )

    assert [choice["note"]["acted"] for (choice,) in result["rounds"][0]] == [False, True, True]
    assert result["counters"]["vllm:num_preemptions"] > 0
    tiny.check(requests + afterwards, result["rounds"][0] + result["rounds"][1])

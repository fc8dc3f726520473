"""Imports vLLM once, then forks to run each job that arrives on standard input in a fresh engine."""

import json
import os
import sys
import traceback
from pathlib import Path


def run(job):
    from vllm import LLM, SamplingParams
    from vllm.lora.request import LoRARequest
    from vllm.platforms.cpu import CpuPlatform
    from vllm.sampling_params import StructuredOutputsParams

    from duc_guard.serving.offline import GuardedLLM
    from duc_guard.serving.patching import around
    from duc_guard.serving.worker import editors
    from duc_guard.serving.worker.guarding import Guarding

    if job["editor"]:
        Guarding.editor_for = lambda *_: getattr(editors, job["editor"])
    if job["asynchronous"]:  # The default on a GPU, which the CPU platform switches off.

        @around(CpuPlatform, "check_and_update_config")
        def _(update, config):
            update(config)
            config.scheduler_config.async_scheduling = True

    guarded = "guard" in job["arguments"]
    llm = (GuardedLLM if guarded else LLM)(**job["arguments"])
    rounds = []
    for requests in job["rounds"]:
        prompts, params, adapters = [], [], []
        for request in requests:
            prompts.append(
                {"prompt_token_ids": request.pop("prompt"), "cache_salt": request.pop("salt", None)}
            )
            adapters.append(LoRARequest("adapter", 1, request.pop("lora")) if "lora" in request else None)
            if "regex" in request:
                request["structured_outputs"] = StructuredOutputsParams(regex=request.pop("regex"))
            params.append(SamplingParams(**request))
        outputs = llm.generate(prompts, params, lora_request=adapters, use_tqdm=False)
        rounds.append([describe(output, llm.notes(output) if guarded else None) for output in outputs])
    counters = {metric.name: metric.value for metric in llm.get_metrics() if hasattr(metric, "value")}
    config = llm.llm_engine.vllm_config
    llm.llm_engine.engine_core.shutdown()
    return {
        "rounds": rounds,
        "counters": counters,
        "scheduler": config.scheduler_config.get_scheduler_cls().__name__,
        "worker": config.parallel_config.worker_cls,
        "additional_config": config.additional_config,
    }


def describe(output, notes):
    return [
        {
            "tokens": list(completion.token_ids),
            "logprobs": [
                step[token].logprob
                for token, step in zip(completion.token_ids, completion.logprobs or [], strict=False)
            ],
            "cached": output.num_cached_tokens,
            "note": notes[index]._asdict() if notes else None,
        }
        for index, completion in enumerate(output.outputs)
    ]


def compile_once():
    """So that the forks need not."""
    import numpy as np

    from duc_guard.guard.gate import compile_gate
    from duc_guard.guard.vocabulary import TOKEN, Vocabulary
    from duc_guard.serving.worker.exchange import callback

    compile_gate(Vocabulary(np.zeros(2, TOKEN), None))
    callback()


def main(rig):
    if rig != "gpu":  # A process that has touched CUDA cannot fork.
        import vllm.entrypoints.llm
        import vllm.v1.engine.core  # noqa: F401

        compile_once()

    done = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    for line in sys.stdin:
        path = Path(line.strip())
        if child := os.fork():
            os.waitpid(child, 0)
            print(file=done)
            continue
        try:
            result = run(json.loads(path.read_text()))
        except BaseException:
            result = {"error": traceback.format_exc()}
        path.with_suffix(".out").write_text(json.dumps(result))
        os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])

"""A vLLM engine in a process of its own, which takes one step each time that it is told to."""

import os
import resource
import time
from multiprocessing import get_context

from duc_guard.serving.patching import around

LOOP_TOKEN = " blue"


class PacedEngine:
    def __init__(self, kind, model, options):
        self._pipe, theirs = get_context("spawn").Pipe()
        self._process = get_context("spawn").Process(
            target=_serve, args=(theirs, kind, model, options), daemon=True
        )
        self._process.start()
        theirs.close()
        self._pipe.recv()

    def begin(self, prompts, tokens, mode=None, looping=False):
        self._pipe.send((prompts, tokens, mode, looping))
        self._pipe.recv()

    def step(self):
        """The seconds of one step, and those of them spent in the remedy's own code; None at the end."""
        self._pipe.send("step")
        return self._pipe.recv()

    def close(self):
        """Returns the peak memory in MB."""
        self._pipe.send(None)
        peak = self._pipe.recv()
        self._process.join()
        return peak


def _serve(pipe, kind, model, options):
    os.environ.update(VLLM_ENABLE_V1_MULTIPROCESSING="0", VLLM_NO_USAGE_STATS="1", VLLM_LOGGING_LEVEL="ERROR")
    os.environ["VLLM_PLUGINS"] = "activations" if kind == "lens" else ""
    from vllm import SamplingParams

    own = [0.0]

    def timed(function, *args, **kwargs):
        started = time.perf_counter()
        result = function(*args, **kwargs)
        own[0] += time.perf_counter() - started
        return result

    llm, extra = _build(kind, model, options, timed)
    token = llm.get_tokenizer().encode(LOOP_TOKEN)[-1]
    mark = [0.0]

    @around(llm.llm_engine, "step")
    def _(step):
        admission = time.perf_counter() - mark[0]  # The first step includes taking the requests in.
        if first := not steps:
            pipe.send("ready")
        pipe.recv()
        started = time.perf_counter()
        outputs = step()
        steps.append(time.perf_counter() - started + first * admission)
        pipe.send((steps[-1], own[0]))
        own[0] = 0.0
        return outputs

    pipe.send("ready")
    while job := pipe.recv():
        prompts, tokens, mode, looping = job
        # Every condition has a bias, so that the sampler's work is the same. A large one holds a loop.
        sampling = SamplingParams(
            max_tokens=tokens,
            ignore_eos=True,
            seed=0,
            logit_bias={token: 100.0 if looping else 0.0},
            extra_args={"duc_guard": mode} if mode else dict(extra),
        )
        steps, mark[0] = [], time.perf_counter()
        outputs = llm.generate([{"prompt_token_ids": prompt} for prompt in prompts], sampling, use_tqdm=False)
        if mode == "on":
            assert all(llm.notes(output)[0].acted == looping for output in outputs), (
                "the gates are not as meant"
            )
        pipe.recv()
        pipe.send(None)
    pipe.send(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def _build(kind, model, options, timed):
    from vllm import LLM

    def time_methods(owner, *names):
        for name in names:
            around(owner, name)(timed)

    if kind == "guard":
        from duc_guard.serving.offline import GuardedLLM
        from duc_guard.serving.prefix_cache import EditedBlocks
        from duc_guard.serving.worker.driver import Driver
        from duc_guard.serving.worker.editors import SparseEditor

        time_methods(Driver, "admit", "before_forward", "after_forward", "before_sampling")
        time_methods(SparseEditor, "edit_")
        time_methods(EditedBlocks, "key")
        return GuardedLLM(model, **options), {}
    if kind == "dry":
        from benchmarks.dry_processor import DryProcessor

        time_methods(DryProcessor, "apply", "update_state")
        return LLM(model, logits_processors=[DryProcessor], **options), {}
    if kind == "lens":
        import torch
        from vllm.plugins import load_general_plugins
        from vllm_lens import SteeringVector, _worker_ext

        load_general_plugins()
        time_methods(_worker_ext, "_hook_inner", "_pre_hook_inner")
        llm = LLM(model, **options)
        width = llm.model_config.get_hidden_size()
        return llm, {
            "apply_steering_vectors": [SteeringVector(activations=torch.randn(1, width), layer_indices=[4])]
        }
    return LLM(model, **options), {}

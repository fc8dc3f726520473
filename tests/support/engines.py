"""Runs rounds of requests through real offline vLLM engines."""

import json
import select
import subprocess
import sys
from contextlib import ExitStack
from itertools import count

from tests.support.processes import process_group
from tests.support.rigs import environment

PATIENCE = 900
ARGUMENTS = {
    "dtype": "float32",
    "enforce_eager": True,
    "block_size": 32,
    "kv_cache_memory_bytes": 2**26,
    "max_model_len": 512,
    "max_num_seqs": 16,
    "max_num_batched_tokens": 512,
    "disable_log_stats": False,
}
CROWDED = {"max_model_len": 160, "num_gpu_blocks_override": 14, "max_num_batched_tokens": 24}
NGRAM = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 3}


def request(prompt, max_tokens, mode=None, strength=None, **params):
    options = {"duc_guard": mode, "duc_strength": strength}
    options = {name: value for name, value in options.items() if value is not None}
    greedy = {"temperature": 0, "logprobs": 0}
    return {"prompt": prompt, "max_tokens": max_tokens, "extra_args": options, **greedy, **params}


class EngineError(Exception):
    pass


class Engines(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder, self._hosts, self._numbers = folder, {}, count()

    def run(self, model, rounds, *, rig="0.32", guarded=True, editor=None, asynchronous=False, **arguments):
        """`result["rounds"][round][request][choice]` has tokens, logprobs, cached and note."""
        arguments = {**ARGUMENTS, "model": str(model.folder), **arguments}
        if guarded:
            arguments = {"guard": str(model.guard), "allow_induce": True, **arguments}
        if rig == "0.36":
            arguments["kernel_config"] = {"enable_jit_warmup": False}
        if rig == "gpu":
            arguments["gpu_memory_utilization"] = 0.02  # Only vLLM's check for free memory reads it.
        job = {
            "arguments": arguments,
            "rounds": rounds,
            "editor": editor,
            "asynchronous": asynchronous,
        }
        path = self._folder / f"{next(self._numbers)}.json"
        path.write_text(json.dumps(job))

        host, log = self._host(rig), self._folder / f"{rig}.log"
        print(path, file=host.stdin, flush=True)
        if not (select.select([host.stdout], [], [], PATIENCE)[0] and host.stdout.readline()):
            del self._hosts[rig]
        assert path.with_suffix(".out").exists(), log.read_text()[-4000:]
        result = json.loads(path.with_suffix(".out").read_text())
        if "error" in result:
            raise EngineError(f"See {log}\n{result['error']}")
        return result

    def _host(self, rig):
        if rig not in self._hosts:
            command = [sys.executable, "-m", "tests.support.engine_host", rig]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            self._hosts[rig] = self.enter_context(
                process_group(command, self._folder / f"{rig}.log", environment(rig), **pipes)
            )
        return self._hosts[rig]

"""The guard against plain vLLM on a GPU, on a random-weight model shaped like Llama 3 8B.

Both engines stay loaded, and take turns at bursts of requests. They need about 45 GB together.

    python -m benchmarks.gpu_engine
"""

import os
import random
import string
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice, product
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models

from duc_guard.calibration.recipe import load_recipe
from duc_guard.guard.edit import Edit, Term
from duc_guard.guard.folder import Guard, save_guard
from duc_guard.guard.identity import identify
from duc_guard.guard.manifest import EditEntry, Manifest, Mix
from duc_guard.text.intervals import mean

SHAPE = {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32, "vocab_size": 128256}
SHAPE |= {"num_attention_heads": 32, "num_key_value_heads": 8, "sliding_window": None}
PROBE_RANK, MIX = 64, Mix(features=1, backstop=1)
WORDS = range(1000, 20000)


class Workload(NamedTuple):
    name: str
    batch: int
    prompt: int
    tokens: int


WORKLOADS = [
    Workload("decode, batch 1", 1, 16, 96),
    Workload("decode, batch 32", 32, 16, 96),
    Workload("decode, batch 256", 256, 16, 96),
    Workload("prefill, 4,000 tokens", 1, 4000, 1),
]
# A loop opens the gate at about its 25th token.
CONDITIONS = {"`off`": ("off", False), "gates shut": ("on", False), "all looping": ("on", True)}
OPTIONS = {
    "load_format": "dummy",
    "dtype": "bfloat16",
    "max_model_len": 4096,
    "max_num_seqs": 256,
    "max_num_batched_tokens": 4096,
    "kv_cache_memory_bytes": 4 * 2**30,
    "gpu_memory_utilization": 0.05,  # Only vLLM's check for free memory reads it.
    "compilation_config": {
        "decode_cudagraph_capture_request_sizes": [1, 32, 256],
        "prefill_cudagraph_capture_token_sizes": [16, 512],
    },
}


def random_edit(layer, units, width):
    sizes = {"encoder": (units, width), "bias": (units,), "threshold": (units,), "decoder": (units, width)}
    sizes |= dict.fromkeys(("gains", "offsets"), (len(Term), units))
    return Edit(layer, **{name: torch.randn(size) / width**0.5 for name, size in sizes.items()})


def save_model_and_guard(folder):
    """A vocabulary of made-up words, and random edits as large as the full preset's."""
    config = transformers.MistralConfig(**SHAPE, architectures=["MistralForCausalLM"])
    config.save_pretrained(folder / "model")
    words = ("Ġ" + "".join(letters) for letters in product(string.ascii_lowercase, repeat=4))
    pieces = ["a", "<start>", "<end>", *islice(words, config.vocab_size - 3)]
    core = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, []))
    core.decoder = decoders.ByteLevel()
    transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<end>").save_pretrained(
        folder / "model"
    )
    identity = identify("8B", config, transformers.AutoTokenizer.from_pretrained(folder / "model"))

    recipe, edits = load_recipe(None, preset="full"), []
    entries = [EditEntry(kind="sae", layer=identity.layers - index) for index in range(recipe.layer_count)]
    entries.append(EditEntry(kind="probe", layer=identity.layers // 2))
    for entry in entries:
        units = recipe.kept_features if entry.kind == "sae" else PROBE_RANK
        edits.append(random_edit(entry.layer, units, identity.width))
    manifest = Manifest(model=identity, modes={"on": MIX}, edits=entries)
    save_guard(Guard(manifest, edits), folder / "guard")


def start(folder, guarded):
    global llm
    os.environ.update(VLLM_ENABLE_V1_MULTIPROCESSING="0", VLLM_NO_USAGE_STATS="1")
    from vllm import LLM

    from duc_guard.serving.offline import GuardedLLM

    model = str(folder / "model")
    llm = GuardedLLM(model, guard=folder / "guard", **OPTIONS) if guarded else LLM(model, **OPTIONS)


def burst(workload, seed, mode, looping):
    """The seconds that this process's engine takes, from admission to the last token."""
    from vllm import SamplingParams

    rng = random.Random(seed)
    prompts = [{"prompt_token_ids": rng.choices(WORDS, k=workload.prompt)} for _ in range(workload.batch)]
    # Every condition has a bias, so that the sampler's work is the same. A large one holds a loop.
    sampling = SamplingParams(
        max_tokens=workload.tokens,
        ignore_eos=True,
        logit_bias={WORDS[0]: 100.0 * looping},
        extra_args={"duc_guard": mode} if mode else None,
    )
    started = time.perf_counter()
    outputs = llm.generate(prompts, sampling, use_tqdm=False)
    seconds = time.perf_counter() - started
    assert not mode or llm.notes(outputs[0])[0].acted == looping, "the gates are not as meant"
    return seconds


def compare(plain, guarded, workload, mode, looping, repeats):
    rng, times = random.Random(), []
    for _ in range(repeats + 1):
        seed, turns = rng.random(), rng.sample([(plain, None), (guarded, mode)], 2)
        taken = {engine: engine.submit(burst, workload, seed, own, looping).result() for engine, own in turns}
        times.append([taken[plain], taken[guarded]])
    theirs, ours = np.array(times[1:]).T
    value, low, high = np.exp(mean(np.log(theirs / ours))[:3])
    return f"{1000 * theirs.mean() / workload.tokens:.1f} ms | {value:.1%} ({low:.1%}-{high:.1%})"


def main(repeats=4):
    plain, guarded = (ProcessPoolExecutor(1, get_context("spawn")) for _ in range(2))
    with tempfile.TemporaryDirectory() as name, plain, guarded:
        save_model_and_guard(Path(name))
        for starting in [engine.submit(start, Path(name), engine is guarded) for engine in (plain, guarded)]:
            starting.result()
        print("| Workload | Guard | Plain vLLM's step | Throughput |\n|---|---|--:|--:|")
        for workload, (condition, (mode, looping)) in product(WORKLOADS, CONDITIONS.items()):
            if workload.tokens > 1 or not looping:
                result = compare(plain, guarded, workload, mode, looping, repeats)
                print(f"| {workload.name} | {condition} | {result} |", flush=True)


if __name__ == "__main__":
    main()

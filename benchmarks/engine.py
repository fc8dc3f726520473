"""Each remedy against plain vLLM, step by step in turn, so that both meet the same machine.

python -m benchmarks.engine [--compiled] [--lens]
"""

import argparse
import random
from typing import NamedTuple

import numpy as np

from benchmarks.paced_engine import PacedEngine
from duc_guard.text.intervals import mean

LEAD_IN = 40  # Steps until a held loop has opened the gate, and a shut one is past its cheap start.


class Workload(NamedTuple):
    name: str
    batch: int
    shared: int  # Prompt tokens that come from the prefix cache.
    fresh: int
    tokens: int
    repeats: int


class Condition(NamedTuple):
    name: str
    engine: str
    mode: str | None = None
    looping: bool = False


WORKLOADS = [
    Workload("decode, batch 1", 1, 0, 16, 64, 2),
    Workload("decode, batch 64", 64, 0, 4, 20, 1),
    Workload("decode, batch 64, 4,000 tokens", 64, 3968, 2, 6, 1),
    Workload("prefill, 4,000 tokens", 1, 0, 4000, 1, 2),
]
CONDITIONS = [
    Condition("`off`", "guard", "off"),
    Condition("`on`, gates shut", "guard", "on"),
    Condition("`on`, gates open", "guard", "on", looping=True),
    Condition("DRY processor", "dry"),
    Condition("vllm-lens", "lens"),
]


def shared_prefix(workload):
    return random.Random(0).choices(range(1000, 20000), k=workload.shared)


def compare(plain, other, workload, condition, rng):
    """Rows of [plain's seconds, the other's, its own code's], for first steps and for decoding steps."""
    first, decoding = [], []
    lead_in = LEAD_IN * (condition.mode == "on" and workload.tokens > 1)
    for _ in range(workload.repeats):
        prefix = shared_prefix(workload)
        prompts = [prefix + rng.choices(range(1000, 20000), k=workload.fresh) for _ in range(workload.batch)]
        plain.begin(prompts, workload.tokens + lead_in, looping=condition.looping)
        other.begin(prompts, workload.tokens + lead_in, condition.mode, condition.looping)
        for index in range(workload.tokens):
            times = {engine: engine.step() for engine in rng.sample([plain, other], 2)}
            (decoding if index else first).append([times[plain][0], *times[other]])
            for _ in range(0 if index else lead_in):
                plain.step()
                other.step()
        assert plain.step() is other.step() is None
    return np.array(first), np.array(decoding)


def fill_prefix_cache(engine, workload):
    engine.begin([[*shared_prefix(workload), 1000]], 1)
    while engine.step():
        pass


def row(workload, condition, first, decoding):
    steps = decoding if len(decoding) else first
    speed = mean(np.log(steps[:, 0] / steps[:, 1]))
    value, low, high = np.exp(speed[:3])
    own_share, first_token = steps[:, 2].sum() / steps[:, 1].sum(), first[:, 1].sum() / first[:, 0].sum()
    tail = np.percentile(steps[:, 1], 99) / np.percentile(steps[:, 0], 99)
    return (
        f"| {workload.name} | {condition.name} | {value:.1%} ({low:.1%}-{high:.1%}) "
        f"| {own_share:.2%} | {first_token:.2f} | {tail:.2f} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--compiled", action="store_true")
    parser.add_argument(
        "--lens", action="store_true", help="vllm-lens must be installed; it forces eager mode"
    )
    parser.add_argument("--workloads", type=int, nargs="+", default=range(len(WORKLOADS)))
    args = parser.parse_args()
    options = {
        "dtype": args.dtype,
        "enforce_eager": not args.compiled,
        "max_model_len": 4200,
        "max_num_seqs": 64,
        "max_num_batched_tokens": 4200,
        "kv_cache_memory_bytes": 2**30,
    }
    engines = {
        kind: PacedEngine(kind, args.model, options)
        for kind in ["plain", "guard", "dry", *["lens"] * args.lens]
    }
    conditions = [condition for condition in CONDITIONS if condition.engine in engines]
    rng = random.Random(1)
    for condition in conditions:
        compare(
            engines["plain"], engines[condition.engine], Workload("warm-up", 2, 0, 8, 2, 1), condition, rng
        )

    print("| Workload | Remedy | Throughput | Own code's share | First token | p99 step |")
    print("|---|---|---:|---:|---:|---:|")
    for workload in (WORKLOADS[index] for index in args.workloads):
        # vllm-lens does not read the prefix cache, and a prompt cannot open a gate.
        chosen = [
            condition
            for condition in conditions
            if not (workload.shared and condition.engine == "lens")
            and not (workload.tokens == 1 and condition.looping)
        ]
        for kind in {"plain", *(condition.engine for condition in chosen)} if workload.shared else ():
            fill_prefix_cache(engines[kind], workload)
        for condition in chosen:
            times = compare(engines["plain"], engines[condition.engine], workload, condition, rng)
            print(row(workload, condition, *times), flush=True)
    print("Peak memory in MB:", {kind: round(engine.close()) for kind, engine in engines.items()})


if __name__ == "__main__":
    main()

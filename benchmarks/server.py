"""Streaming through the OpenAI API: a guarded server against a plain one, in alternating bursts.

python -m benchmarks.server [any vllm serve flag]
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from openai import AsyncOpenAI

from duc_guard.text.intervals import mean
from duc_guard.text.loops import ends_in_loop
from duc_guard.text.prompts import bundled_prompts
from tests.support.servers import PLAIN, serving

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BURSTS, STREAMS, TOKENS = 8, 64, 16
LOOPING_PROMPTS, LOOPING_TOKENS = 48, 640


async def stream(client, prompt, **options):
    """The times at which chunks came, the text, and the finish reason."""
    times, text = [time.perf_counter()], ""
    messages = [{"role": "user", "content": prompt}]
    async for chunk in await client.chat.completions.create(
        model=MODEL, messages=messages, stream=True, **options
    ):
        times.append(time.perf_counter())
        text += chunk.choices[0].delta.content or ""
    return times, text, chunk.choices[0].finish_reason


async def burst(server, prompts, **options):
    async with AsyncOpenAI(base_url=f"{server.url}/v1", api_key="none", timeout=3600) as client:
        started = time.perf_counter()
        replies = await asyncio.gather(*(stream(client, prompt, **options) for prompt in prompts))
        return time.perf_counter() - started, replies


def overhead(plain, guarded):
    prompts = [prompt.text for prompt in bundled_prompts("evaluation") if prompt.kind == "chat"]
    prompts = [" ".join(text.split()[:4]) for text in (prompts * 2)[:STREAMS]]
    results = {id(plain): [], id(guarded): []}
    for number in range(BURSTS + 1):
        for server in (plain, guarded)[:: 1 if number % 2 else -1]:
            options = {"max_tokens": TOKENS, "temperature": 0, "extra_body": {"ignore_eos": True}}
            seconds, replies = asyncio.run(burst(server, prompts, **options))
            first = np.mean([times[1] - times[0] for times, _, _ in replies])
            tail = np.percentile(np.concatenate([np.diff(times[2:]) for times, _, _ in replies]), 99)
            results[id(server)].append([1 / seconds, first, tail])
    ratios = np.log(np.divide(results[id(guarded)], results[id(plain)]))[1:]  # The first burst warms up.
    for name, column in zip(
        ("Throughput", "Time to first token", "p99 gap between tokens"), ratios.T, strict=True
    ):
        print(
            "{}: {:.3f} ({:.3f}-{:.3f}) of plain vLLM's".format(name, *np.exp(mean(column)[:3])), flush=True
        )


def looping_traffic(plain, guarded):
    prompts = [prompt.text for prompt in bundled_prompts("evaluation") if prompt.kind == "enumeration"]
    for name, server in (("plain", plain), ("guarded", guarded)):
        seconds, replies = asyncio.run(
            burst(server, prompts[:LOOPING_PROMPTS], max_tokens=LOOPING_TOKENS, temperature=0)
        )
        useful = sum(reason == "stop" and not ends_in_loop(text) for _, text, reason in replies)
        print(f"{name}: {useful} of {len(replies)} finish outside a loop, {useful / seconds:.3f} a second")


def main():
    flags = ["--dtype", "bfloat16", "--kv-cache-memory-bytes", 2**31, *sys.argv[1:]]
    with (
        tempfile.TemporaryDirectory() as logs,
        serving(MODEL, *flags, log=Path(logs, "plain"), command=PLAIN) as plain,
        serving(MODEL, *flags, log=Path(logs, "guarded")) as guarded,
    ):
        overhead(plain, guarded)
        looping_traffic(plain, guarded)


if __name__ == "__main__":
    main()

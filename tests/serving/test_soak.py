"""A crowded server under mixed, abandoned and malformed requests."""

import asyncio
import json
import random
from collections import Counter

import httpx
import psutil
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings

from duc_guard.guard.manifest import MODES
from tests.support.engines import request
from tests.support.servers import SMALL, serving
from tests.support.tiny import words

pytestmark = pytest.mark.slow
WARM_UP, REQUESTS, CONCURRENCY, TOKENS = 4000, 5000, 64, 64
PROMPTS = [words(10, 2), words(10, 3), words(10, 5), words(70, 6), words(40, 3)]
BAD_OPTIONS = [{"duc_guard": "no"}, {"duc_strength": -1}, {"duc_strength": "a"}, {"duc_other": [1]}]


@pytest.fixture(scope="module")
def server(tiny, tmp_path_factory):
    flags = [
        "--guard",
        tiny.guard,
        "--allow-induce",
        "--enforce-eager",
        "--disable-uvicorn-access-log",
        *SMALL,
    ]
    flags += ["--block-size", "32", "--max-model-len", "256", "--num-gpu-blocks-override", "96"]
    with serving(tiny.folder, *flags, log=tmp_path_factory.mktemp("soak") / "log") as server:
        yield server


class Traffic:
    def __init__(self, server, expected):
        self._server, self._expected, self._random = server, expected, random.Random(0)
        self.sent = Counter()

    async def send(self, count):
        left = iter(range(count))

        async def caller():
            async with httpx.AsyncClient(base_url=self._server.url, timeout=600, verify=False) as http:
                for _ in left:
                    await self._one(http)

        await asyncio.gather(*(caller() for _ in range(CONCURRENCY)))

    async def _one(self, http):
        draw = self._random
        mode, prompt = draw.choice(MODES), draw.randrange(len(PROMPTS))
        kind = draw.choices(["whole", "streamed", "abandoned", "bad"], [70, 10, 10, 10])[0]
        body = {"prompt": PROMPTS[prompt], "max_tokens": TOKENS, "temperature": 0, "stream": kind != "whole"}
        body["vllm_xargs"] = draw.choice(BAD_OPTIONS) if kind == "bad" else {"duc_guard": mode}
        self.sent["bad" if kind == "bad" else mode] += 1
        async with http.stream("POST", "/v1/completions", json=body) as response:
            assert response.status_code == (400 if kind == "bad" else 200)
            text = ""
            async for line in response.aiter_lines():
                if kind in ("abandoned", "bad"):
                    return
                if (data := line.removeprefix("data: ")).startswith("{"):
                    (choice,) = json.loads(data)["choices"]
                    text += choice["text"]
        assert (text, choice["duc_guard"]["mode"]) == (self._expected[mode, prompt], mode)


def test_soak(server, engines, tiny):
    plain = engines.run(tiny, [[request(prompt, TOKENS) for prompt in PROMPTS]], guarded=False)["rounds"][0]
    expected = {
        (mode, index): tiny.tokenizer.decode(
            plain[index][0]["tokens"] if mode == "off" else tiny.reference(prompt, TOKENS, duc_guard=mode)[0],
            skip_special_tokens=True,
        )
        for mode in MODES
        for index, prompt in enumerate(PROMPTS)
    }
    main = psutil.Process(server.process.pid)
    processes = [main, *main.children(recursive=True)]

    def resident():
        return [process.memory_info().rss >> 20 for process in processes]

    traffic, megabytes = Traffic(server, expected), []
    asyncio.run(traffic.send(WARM_UP))  # Kernels are cached by batch size, and allocators keep their peak.
    megabytes.append(resident())
    for _ in range(5):
        asyncio.run(traffic.send(REQUESTS // 5))
        megabytes.append(resident())

    aborted = server.metric("ducguard_replies_total", finish_reason="abort")
    preemptions = server.metric("vllm:num_preemptions_total")
    print(f"{megabytes=} {aborted=} {preemptions=} {traffic.sent}")
    assert [main, *main.children(recursive=True)] == processes
    assert sum(megabytes[-1]) < 1.02 * sum(megabytes[0])
    assert aborted > 100 and preemptions > 100
    assert server.metric("ducguard_rejected_requests_total") == traffic.sent["bad"]
    for mode in MODES:
        assert server.metric("ducguard_replies_total", mode=mode) == traffic.sent[mode]
    assert "Traceback" not in server.log.read_text()


TURNS = {"const": [{"role": "user", "content": " oak"}]}
FIXED_FIELDS = {
    "/v1/completions": {"prompt": {"const": " oak"}, "max_tokens": {"const": 3}},
    "/v1/chat/completions": {"messages": TURNS, "max_tokens": {"const": 3}},
    "/v1/responses": {"input": TURNS, "max_output_tokens": {"const": 3}},
    "/v1/messages": {"messages": TURNS, "max_tokens": {"const": 3}},
}


@pytest.mark.parametrize("route", FIXED_FIELDS)
def test_schemathesis_finds_no_server_error_in_our_options(server, tiny, route):
    """vLLM's own fields stay fixed: some of them name URLs that the server would fetch."""
    options = {
        "duc_guard": {"anyOf": [{"enum": list(MODES)}, {}]},
        "duc_strength": {"anyOf": [{"type": "number", "minimum": 0, "maximum": 4}, {}]},
        "duc_choice": {},
    }
    fields = FIXED_FIELDS[route] | {
        "model": {"const": str(tiny.folder)},
        "stream": {"type": "boolean"},
        "vllm_xargs": {"type": "object", "properties": options, "additionalProperties": False},
    }
    body = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
    operation = {
        "parameters": [{"in": "header", "name": "X-Duc-Guard", "schema": options["duc_guard"]["anyOf"][0]}],
        "requestBody": {"required": True, "content": {"application/json": {"schema": body}}},
        "responses": {"200": {"description": "A reply"}, "400": {"description": "A refusal"}},
    }
    document = {
        "openapi": "3.1.0",
        "info": {"title": "Options", "version": "1"},
        "paths": {route: {"post": operation}},
    }
    statuses = Counter()

    @settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
    @given(schemathesis.openapi.from_dict(document)[route]["POST"].as_strategy())
    def call(case):
        response = case.call(base_url=server.url)
        statuses[response.status_code] += 1
        assert response.status_code in (200, 400), response.text
        assert (b'"duc_guard":{' if response.status_code == 200 else b"duc_") in response.content

    call()
    assert statuses[200] and statuses[400]

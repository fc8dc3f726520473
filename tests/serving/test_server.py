"""`duc-guard serve` as it starts by default, compiled, through the official client."""

import json
import time

import httpx
import openai
import pytest

from duc_guard.guard.manifest import MODES
from duc_guard.text.readers import read_prompts
from tests.support.servers import API_KEY, SMALL, serving
from tests.support.tiny import words

LOOPING = words(10, 2)
CHAT = [{"role": "system", "content": " oak salt"}, {"role": "user", "content": " apple barn cloud"}]
GREEDY = {"model": "tiny", "temperature": 0}
UNTOUCHED = {"acted": False, "edited_tokens": 0, "ended": False}
# One request for each way in, and the name of its token limit.
ROUTES = {
    "/v1/completions": ({"prompt": LOOPING}, "max_tokens"),
    "/v1/chat/completions": ({"messages": CHAT}, "max_tokens"),
    "/v1/responses": ({"input": CHAT}, "max_output_tokens"),
    "/v1/messages": ({"system": CHAT[0]["content"], "messages": CHAT[1:]}, "max_tokens"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="module")
def server(tiny, folder):
    flags = [
        *("--guard", tiny.guard, "--allow-induce", "--loop-log", folder / "loops.jsonl"),
        *("--served-model-name", "tiny", "--api-key", API_KEY, *SMALL),
        *("--enable-auto-tool-choice", "--tool-call-parser", "hermes", "--reasoning-parser", "qwen3"),
        *("--default-chat-template-kwargs", '{"enable_thinking": false}'),
    ]
    with serving(tiny.folder, *flags, log=folder / "log") as server:
        yield server


def xargs(mode, **others):
    return {"vllm_xargs": {"duc_guard": mode, **others}}


def complete(server, mode, prompt=LOOPING, max_tokens=100, **more):
    return server.client.completions.create(
        **GREEDY | more, prompt=prompt, max_tokens=max_tokens, extra_body=xargs(mode)
    )


def post(server, route, headers=None, **fields):
    body, limit = ROUTES[route]
    return server.http.post(route, json={**GREEDY, **body, limit: 150, **fields}, headers=headers)


def notes_in(response):
    """Every `duc_guard` field of a response, streamed or not."""
    notes = []

    def collect(fields):
        notes.extend([fields["duc_guard"]] if "duc_guard" in fields else [])
        return fields

    assert response.status_code == 200, response.text
    for line in response.text.split("\n"):
        if line.removeprefix("data: ").startswith("{"):
            json.loads(line.removeprefix("data: "), object_hook=collect)
    return notes


@pytest.mark.parametrize("mode", MODES)
def test_the_compiled_server_equals_transformers(server, tiny, mode):
    (choice,) = complete(server, mode, logprobs=0).choices
    tokens, logprobs = tiny.reference(LOOPING, 100, duc_guard=mode)
    assert choice.text == tiny.tokenizer.decode(tokens, skip_special_tokens=True)
    assert choice.logprobs.token_logprobs == pytest.approx(logprobs, abs=2e-4)
    assert (choice.duc_guard["mode"], choice.duc_guard["acted"]) == (mode, mode != "off")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", ROUTES)
def test_every_route_takes_options_and_gives_one_note(server, route, stream):
    (default,) = notes_in(post(server, route, stream=stream))
    assert default["mode"] == "on" and default["acted"] and default["edited_tokens"] > 0
    assert notes_in(post(server, route, stream=stream, **xargs("off"))) == [{"mode": "off", **UNTOUCHED}]
    (by_header,) = notes_in(post(server, route, {"X-Duc-Guard": "Steer"}, stream=stream))
    assert by_header["mode"] == "steer" and by_header["acted"]
    refused = post(server, route, stream=stream, **xargs("sideways"))
    assert (refused.status_code, refused.json()["error"]["param"]) == (400, "duc_guard")


def test_the_body_outranks_the_header(server):
    (note,) = notes_in(post(server, "/v1/completions", {"X-Duc-Guard": "off"}, **xargs("probe")))
    assert note["mode"] == "probe"


def test_each_choice_gets_its_own_note(server):
    prompts = [words(10, seed) for seed in range(11)]  # Eleven, so that ids do not sort as text.
    alone = [complete(server, "on", prompt).choices[0].duc_guard for prompt in prompts]
    assert len({note["edited_tokens"] for note in alone}) > 3
    twice = {"n": 2, "temperature": 1, "top_p": 1e-6}
    expected = [note for note in alone for _ in range(2)]
    assert [choice.duc_guard for choice in complete(server, "on", prompts, **twice).choices] == expected
    chunks = complete(server, "on", prompts, stream=True, **twice)
    streamed = {one.index: one.duc_guard for chunk in chunks for one in chunk.choices if one.finish_reason}
    assert streamed == dict(enumerate(expected))


def test_a_batch_of_chats_gets_a_note_for_each(server):
    body = {**GREEDY, "messages": [CHAT, CHAT[1:]], "max_tokens": 150, **xargs("deactivate")}
    notes = notes_in(server.http.post("/v1/chat/completions/batch", json=body))
    assert [note["mode"] for note in notes] == ["deactivate"] * 2


@pytest.mark.parametrize(
    ("fields", "headers", "option"),
    [
        (xargs("on", duc_strength=99), None, "duc_strength"),
        (xargs("on", duc_strength=True), None, "duc_strength"),
        (xargs("on", duc_strenght=1), None, "duc_strenght"),
        ({"vllm_xargs": {"duc_choice": ["induce", 100]}}, None, "duc_choice"),
        ({"duc_guard": "off"}, None, "duc_guard"),
        ({}, {"X-Duc-Guard": "maybe"}, "duc_guard"),
        (xargs("on") | {"use_beam_search": True}, None, "duc_guard"),
    ],
)
def test_bad_options_are_named_and_never_reach_the_engine(server, fields, headers, option):
    watched = ("ducguard_rejected_requests_total", "vllm:prompt_tokens_total")
    rejected, prompt_tokens = map(server.metric, watched)
    response = post(server, "/v1/completions", headers, stream=True, **fields)
    assert response.status_code == 400 and option in response.json()["error"]["message"]
    assert list(map(server.metric, watched)) == [rejected + 1, prompt_tokens]


def test_the_client_raises_its_usual_error(server):
    with pytest.raises(openai.BadRequestError, match="duc_guard must be one of off, on"):
        complete(server, "sideways", stream=True)


def test_beam_search_is_left_alone_and_its_steps_are_not_replies(server):
    replies = server.metric("ducguard_replies_total")
    assert notes_in(post(server, "/v1/completions", use_beam_search=True, n=2, max_tokens=4)) == []
    assert server.metric("ducguard_replies_total") == replies


def test_asking_for_beams_where_there_are_none_does_not_shed_the_guard(server):
    (note,) = notes_in(post(server, "/v1/responses", use_beam_search=True))
    assert note["acted"]


def test_the_api_key_is_checked_before_options(server):
    response = httpx.post(f"{server.url}/v1/completions", json={"prompt": "a", **xargs("sideways")})
    assert response.status_code == 401


def test_a_malformed_body_is_left_to_vllm(server):
    response = server.http.post(
        "/v1/completions", content=b'{"vllm_xargs": {"duc_', headers={"content-type": "application/json"}
    )
    assert response.status_code == 400


def test_tool_calls_work(server):
    crop = {"type": "string", "enum": [" oak" * 60]}
    parameters = {"type": "object", "properties": {"crop": crop}, "required": ["crop"]}
    (choice,) = server.client.chat.completions.create(
        **GREEDY,
        messages=CHAT,
        tools=[{"type": "function", "function": {"name": "plant", "parameters": parameters, "strict": True}}],
        tool_choice={"type": "function", "function": {"name": "plant"}},
        max_tokens=600,
    ).choices
    assert json.loads(choice.message.tool_calls[0].function.arguments) == {"crop": " oak" * 60}
    assert choice.duc_guard["acted"]


def test_a_loop_in_reasoning_ends_the_reasoning_and_not_the_reply(server):
    extra = xargs("backstop", duc_strength=0.001) | {"chat_template_kwargs": {"enable_thinking": True}}
    (choice,) = server.client.chat.completions.create(
        **GREEDY, messages=CHAT, max_tokens=500, extra_body=extra
    ).choices
    assert choice.message.reasoning and choice.message.content


def test_metrics_count_what_happened(server):
    names = ["replies", "looped_replies", "loops_seen", "loops_escaped", "loops_unescaped"]
    names += ["generated_tokens", "edited_tokens"]

    def counted(mode):
        before = [server.metric(f"ducguard_{name}_total", mode=mode, model="tiny") for name in names]
        note = complete(server, mode).choices[0].duc_guard
        after = [server.metric(f"ducguard_{name}_total", mode=mode) for name in names]
        return [new - old for new, old in zip(after, before, strict=True)], note["edited_tokens"]

    assert counted("off")[0] == [1, 1, 1, 0, 1, 100, 0]
    counts, edited = counted("on")
    assert counts == [1, 0, 1, 1, 0, 100, edited]
    for name in ("repeat_score_count", "tokens_to_escape_count"):
        assert server.metric(f"ducguard_{name}", mode="on") > 0
    assert server.metric("ducguard_loop_tokens_total", mode="off") > 50
    assert server.metric("ducguard_replies_total", mode="holdout") == 0
    assert server.metric("ducguard_info", kind="calibrated", guard="llama") == 1


def test_an_abandoned_stream_is_counted_once_and_leaves_nothing_behind(server):
    expected = complete(server, "on").choices[0].text
    aborted = server.metric("ducguard_replies_total", finish_reason="abort")
    with complete(server, "induce", max_tokens=1000, stream=True, n=2, temperature=0.1) as stream:
        next(stream)
    for _ in range(600):
        if server.metric("ducguard_replies_total", finish_reason="abort") >= aborted + 2:
            break
        time.sleep(0.05)
    assert complete(server, "on").choices[0].text == expected
    assert server.metric("ducguard_replies_total", finish_reason="abort") == aborted + 2


def test_the_loop_log_holds_the_prompts_that_looped(server, tiny, folder):
    server.samples()
    (folder / "loops.jsonl").unlink(missing_ok=True)
    complete(server, "on", words(10, 30), max_tokens=5)
    complete(server, "off", n=2, temperature=0.01)
    for route in list(ROUTES)[1:]:
        post(server, route)
    server.samples()  # Waits for the scoring.
    completion, *chats = read_prompts(folder / "loops.jsonl")
    assert completion.text == tiny.tokenizer.decode(LOOPING)
    assert [list(chat.messages) for chat in chats] == [CHAT] * 3


def test_the_servers_log_holds_no_text_and_no_traceback(server):
    post(server, "/v1/chat/completions")
    assert "apple barn" not in server.log.read_text()
    assert "Traceback" not in server.log.read_text()


def test_a_seeded_reply_is_the_same_whether_or_not_its_prefill_is_chunked(server):
    # The first request's prompt takes two steps; the second finds most of it in the prefix cache.
    first, second = (complete(server, "on", words(700, 11), 12, temperature=1, seed=5) for _ in range(2))
    assert first.choices[0].text == second.choices[0].text

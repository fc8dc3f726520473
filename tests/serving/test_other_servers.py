"""The HTTP layer on the newest release, and over data-parallel engines."""

import pytest

from tests.support.servers import SMALL, serving
from tests.support.tiny import words

PROMPT = words(10, 2)


@pytest.mark.parametrize(
    ("rig", "flags", "ranks"),
    [
        ("0.36", ["--kernel-config", '{"enable_jit_warmup": false}', "--max-num-seqs", "4"], [None]),
        pytest.param(
            "0.32",
            ["--data-parallel-size", "2", "--api-server-count", "1"],
            ["0", "1"],
            marks=pytest.mark.slow,
        ),
    ],
)
def test_replies_notes_and_metrics(tiny, tmp_path, rig, flags, ranks):
    flags = ["--guard", tiny.guard, "--enforce-eager", "--served-model-name", "tiny", *SMALL, *flags]
    with serving(tiny.folder, *flags, log=tmp_path / "log", rig=rig) as server:
        ask = {"model": "tiny", "prompt": PROMPT, "max_tokens": 45, "temperature": 0}
        for rank in ranks:
            headers = {"X-data-parallel-rank": rank} if rank else {}
            chunks = list(server.client.completions.create(**ask, stream=True, extra_headers=headers))
            text = "".join(chunk.choices[0].text for chunk in chunks)
            assert text == tiny.tokenizer.decode(tiny.reference(PROMPT, 45)[0])
            assert chunks[-1].choices[0].duc_guard["acted"]

        chat = {"model": "tiny", "messages": [{"role": "user", "content": " oak"}], "max_tokens": 2}
        bodies = {
            "chat/completions": chat,
            "messages": chat,
            "responses": {"input": " oak", "max_output_tokens": 2},
        }
        for route, body in bodies.items():
            for stream in (False, True):
                body |= {"temperature": 0, "stream": stream}
                response = server.http.post(f"/v1/{route}", json=body, headers={"X-Duc-Guard": "off"})
                assert response.text.count('"duc_guard":{"mode":"off"') == 1, response.text
                assert (
                    server.http.post(f"/v1/{route}", json=body | {"vllm_xargs": {"duc_x": 1}}).status_code
                    == 400
                )

        assert server.metric("ducguard_loops_seen_total", mode="on") == len(ranks)
        assert server.metric("ducguard_replies_total", mode="off") == 6

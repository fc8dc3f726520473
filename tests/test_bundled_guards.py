"""The product's promise, on the real models with the guards that ship."""

import re
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from duc_guard.calibration.tuning import choose
from duc_guard.guard.folder import load_guard
from duc_guard.guard.locate import BUNDLED
from duc_guard.guard.manifest import MODES
from duc_guard.text.loops import ends_in_loop
from duc_guard.text.prompts import bundled_prompts
from tests.support.servers import serving

ROOT = Path(__file__).parents[1]
CHAT, BASE = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"


@pytest.mark.parametrize("name", ["gpt2", "smollm2-135m-instruct"])
def test_each_is_small_has_every_mode_and_comes_from_its_recipe(name):
    manifest = load_guard(BUNDLED / name).manifest
    assert sum(path.stat().st_size for path in (BUNDLED / name).iterdir()) <= 8_000_000
    assert {*manifest.modes, "off"} == set(MODES)
    assert choose(manifest.measurements["tuning"]["trials"]).items() <= manifest.modes.items()
    assert (
        tomllib.loads((ROOT / "calibration" / f"{name}.toml").read_text()).items() <= manifest.recipe.items()
    )


def prompts(kind, count):
    return [prompt.text for prompt in bundled_prompts("evaluation") if prompt.kind == kind][:count]


def loops_by_mode(server, ask, texts, modes):
    jobs = [(text, {"vllm_xargs": {"duc_guard": mode}}) for mode in modes for text in texts]
    with ThreadPoolExecutor(len(jobs)) as pool:
        looped = list(pool.map(lambda job: ends_in_loop(ask(*job)), jobs))
    counts = {mode: sum(looped[index * len(texts) :][: len(texts)]) for index, mode in enumerate(modes)}
    assert counts == {mode: server.metric("ducguard_looped_replies_total", mode=mode) for mode in modes}
    return counts


@pytest.fixture(scope="module")
def chat_server(tmp_path_factory):
    with serving(CHAT, "--enforce-eager", log=tmp_path_factory.mktemp("chat") / "log") as server:
        yield server


def test_lists_stop_looping(chat_server):
    def ask(text, options):
        reply = chat_server.client.chat.completions.create(
            model=CHAT,
            messages=[{"role": "user", "content": text}],
            max_tokens=160,
            temperature=0,
            extra_body=options,
        )
        return reply.choices[0].message.content

    counts = loops_by_mode(chat_server, ask, prompts("enumeration", 16), ("off", "on", "deactivate"))
    assert counts["off"] >= 5
    assert counts["on"] <= counts["off"] / 2
    assert counts["deactivate"] < counts["off"]


def test_the_readmes_example_runs(chat_server):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    names = {}
    exec(example.replace("http://localhost:8000", chat_server.url), names)
    assert names["reply"].choices[0].duc_guard["acted"]
    assert not ends_in_loop(names["reply"].choices[0].message.content)


@pytest.mark.slow
def test_continuations_stop_looping(tmp_path):
    with serving(BASE, "--enforce-eager", log=tmp_path / "log") as server:

        def ask(text, options):
            reply = server.client.completions.create(
                model=BASE, prompt=text, max_tokens=160, temperature=0, extra_body=options
            )
            return reply.choices[0].text

        counts = loops_by_mode(server, ask, prompts("open", 16), ("off", "on", "deactivate"))
    assert counts["off"] >= 8
    assert max(counts["on"], counts["deactivate"]) <= counts["off"] / 2

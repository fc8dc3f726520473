"""vLLM's own command, switched on by the environment: no calibrated guard, and two API servers."""

import httpx
import pytest

from duc_guard.guard.manifest import GENTLE_BACKSTOP
from tests.support.servers import PLAIN, SMALL, serving
from tests.support.tiny import words

pytestmark = pytest.mark.slow  # Four processes start on two cores.


@pytest.fixture(scope="module")
def server(tiny, tmp_path_factory):
    variables = {
        "DUC_GUARD": "auto",
        "DUC_GUARD_HOLDOUT": "0.5",
        "DUC_GUARD_ALLOWED_MODES": "on, steer,induce",
    }
    flags = ("--enforce-eager", "--dtype", "float32", "--api-server-count", "2", *SMALL)
    log = tmp_path_factory.mktemp("plain") / "log"
    with serving(tiny.folder, *flags, log=log, command=PLAIN, variables=variables) as server:
        yield server


def complete(server, **options):
    """On a new connection, so that either API server may answer."""
    body = {"prompt": words(10, 2), "max_tokens": 50, "temperature": 0, "vllm_xargs": options}
    return httpx.post(f"{server.url}/v1/completions", json=body, timeout=300)


def test_it_says_that_only_the_backstop_acts_and_how_to_calibrate(server, tiny):
    assert f"duc-guard calibrate {tiny.folder} --out" in server.log.read_text()
    assert server.metric("ducguard_info", kind="backstop_only") == 1


def test_default_traffic_is_split_and_counted_across_servers(server, tiny):
    choices = [complete(server).json()["choices"][0] for _ in range(30)]
    for label, mode in (("holdout", "off"), ("on", "backstop")):
        texts = [choice["text"] for choice in choices if choice["duc_guard"]["mode"] == label]
        expected = tiny.reference(words(10, 2), 50, duc_guard=mode, duc_strength=GENTLE_BACKSTOP.backstop)
        assert set(texts) == {tiny.tokenizer.decode(expected[0])}
        assert server.metric("ducguard_replies_total", mode=label) == len(texts)
        assert server.metric("ducguard_loops_seen_total", mode=label) == len(texts)


def test_a_caller_who_names_a_mode_is_never_held_out(server):
    notes = [complete(server, duc_guard="on").json()["choices"][0]["duc_guard"] for _ in range(12)]
    assert {note["mode"] for note in notes} == {"on"}


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"duc_guard": "off"}, "is not allowed here"),
        ({"duc_guard": "steer"}, "this guard lacks"),
        ({"duc_strength": 0}, "from 1 to 4"),
    ],
)
def test_the_operators_limits_hold(server, options, reason):
    response = complete(server, **options)
    assert response.status_code == 400 and reason in response.json()["error"]["message"]

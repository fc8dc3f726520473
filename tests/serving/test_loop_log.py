import json

import pytest

from duc_guard.errors import UserError
from duc_guard.serving.api.loop_log import LoopLog
from duc_guard.text.readers import MAX_PROMPT_CHARACTERS, read_prompts


def test_two_servers_share_one_cap_and_go_on_after_a_move(tmp_path):
    path = tmp_path / "logs" / "loops.jsonl"
    logs = [LoopLog(path, megabytes=0.001) for _ in range(2)]
    for count in range(100):
        logs[count % 2].add(b"{}", lambda: "列出四十种蔬菜\n", "on")
    assert 900 < path.stat().st_size <= 1000
    assert path.stat().st_mode & 0o777 == 0o600
    assert {prompt.text for prompt in read_prompts(path)} == {"列出四十种蔬菜\n"}
    path.rename(tmp_path / "old.jsonl")
    logs[0].add(b"{}", lambda: "again", "on")
    assert [prompt.text for prompt in read_prompts(path)] == ["again"]


def test_only_readable_text_is_kept(tmp_path):
    log = LoopLog(tmp_path / "loops.jsonl", megabytes=1)
    for unreadable in (" ", "a" * (MAX_PROMPT_CHARACTERS + 1)):
        log.add(b"not JSON", unreadable.__str__, "on")
    parts = [
        {"type": "text", "text": "Describe it"},
        {"type": "image_url", "image_url": {"url": "data:secret"}},
    ]
    log.add(
        json.dumps({"messages": [{"role": "user", "content": parts}], "user": "secret"}).encode(), str, "on"
    )
    assert [prompt.text for prompt in read_prompts(tmp_path / "loops.jsonl")] == ["Describe it"]
    assert "secret" not in (tmp_path / "loops.jsonl").read_text()


def test_an_unwritable_log_is_refused_at_start_up(tmp_path):
    with pytest.raises(UserError, match="cannot write the loop log"):
        LoopLog(tmp_path, megabytes=1)

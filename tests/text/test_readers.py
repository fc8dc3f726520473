import csv
import io
import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duc_guard.errors import UserError
from duc_guard.text.prompts import Prompt
from duc_guard.text.readers import MAX_PROMPT_CHARACTERS, MAX_PROMPTS, read_prompts, read_replies

CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "One"},
    {"role": "assistant", "content": "Two"},
]


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def save(name, content):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return folder / name

    return save


def replies(path, field=None):
    return [(reply.line, "".join(reply.pieces)) for reply in read_replies(path, field)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.txt", "\ufeffOne\r\n\r\n Twö \r\n"),
        ("p.jsonl", '\ufeff{"Prompt": "One"}\r\n\r\n{"question": "Twö", "answer": 2}'),
        ("p", '{"text": "One"}\n"Twö"\n'),
        (
            "p.jsonl",
            '{"body": {"prompt": "One"}}\n{"body": {"messages": [{"role": "user", "content": "Twö"}]}}',
        ),
        ("p.JSON", json.dumps([{"prompt": "One"}, "Twö"], indent=2)),
        ("p.json", '["One", "Twö"]'),
        ("p.json", '{"prompt": "One"}\n{\n "prompt": "Twö"\n}'),
        ("p.csv", '\ufeffExport\n\nid; PROMPT\r\n1;One\r\n;\r\n2;"Twö"'),
        ("p.tsv", "prompt\tnote\nOne\ta, b\nTwö\t\n"),
    ],
)
def test_prompts_as_people_save_them(save, name, content):
    assert read_prompts(save(name, content)) == [Prompt("One"), Prompt("Twö")]


def test_a_chat_keeps_its_turns_and_drops_the_old_reply(save):
    assert read_prompts(save("p.jsonl", json.dumps({"messages": CHAT}))) == [
        Prompt("One", messages=tuple(CHAT[:2]))
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.jsonl", '{"prompt": "a"}\n\n{"prompt": "b\n{"prompt": "c"}', "line 3: not valid JSON"),
        ("p.jsonl", '{"prompt": "a"}\n{"id": 1}', "line 2: no prompt"),
        ("p.json", '[\n"a",\n\n7\n]', "line 4: no prompt"),
        ("p.json", '[\n"a",\nb\n]', "line 3: not valid JSON"),
        ("p.jsonl", '"\\ud800"', "line 1: .*surrogate"),
        ("p.jsonl", "[" * 100_000, "line 1: not valid JSON"),
        ("p.csv", "id,body\n1,a", "no header with a column named prompt"),
        ("p.csv", "prompt\nfine\nred, green", "line 3: 2 cells"),
        ("p.csv", 'prompt\nfine\n"never closed\na\nb', "line 3: "),
        ("p.txt", b"fine\ncaf\xe9", "line 2: not UTF-8"),
        ("p.txt", "wide".encode("utf-16"), "line 1: not UTF-8"),
        ("p.txt", "\n \n", "no prompts"),
        ("p.txt", "a\n" + "b" * (MAX_PROMPT_CHARACTERS + 1), "line 2: a prompt holds at most"),
        ("p.txt", "a\n" * (MAX_PROMPTS + 1), "at most 100,000 prompts"),
    ],
    ids=range(14),
)
def test_bad_prompts_name_the_line(save, name, content, message):
    with pytest.raises(UserError, match=message):
        read_prompts(save(name, content))


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"prompt": "One", "Response": "Two"}, ["Two"]),
        ({"choices": [{"text": "One"}, {"text": "Two"}]}, ["One", "Two"]),
        ({"choices": [{"message": {"role": "assistant", "reasoning": "Hm", "content": "Two"}}]}, ["Hm\nTwo"]),
        ({"role": "assistant", "content": None, "tool_calls": [{"function": {"arguments": "{}"}}]}, ["{}"]),
        ({"response": {"body": {"choices": [{"text": "Two"}]}}, "error": None}, ["Two"]),
        ({"response": None, "error": {"message": "Failed"}}, []),
        ({"output": [{"type": "reasoning"}, {"role": "assistant", "content": [{"text": "Two"}]}]}, ["Two"]),
        ({"body": {"messages": CHAT[:2]}, "response": "Two"}, ["Two"]),
        ({"answer": "gold", "text": "Two"}, ["Two"]),
        ({"messages": CHAT}, ["Two"]),
        (CHAT, ["Two"]),
    ],
)
def test_replies_in_logs(save, record, expected):
    assert replies(save("r.jsonl", "\n" + json.dumps(record))) == [(2, text) for text in expected]


def test_a_named_field(save):
    log = save("r.jsonl", '{"result": [{"said": "Two"}], "n": 1}')
    assert replies(log, "result.0.said") == [(1, "Two")]
    assert replies(save("r.csv", 'text,Said\n"a\nb",One\nc,Two'), "said") == [(2, "One"), (4, "Two")]
    for field, message in ((None, "--field"), ("missing", "no field missing"), ("n", "n holds no text")):
        with pytest.raises(UserError, match=f"line 1: .*{message}"):
            replies(log, field)


def test_plain_text_is_one_reply_whose_offsets_fit_the_file(save):
    text = "word\r\n" * 100_000
    assert replies(save("r.txt", text)) == [(1, text)]


TEXTS = st.lists(
    st.text(st.characters(codec="utf-8", exclude_characters="\0")).map("x{}x".format), min_size=1
)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(TEXTS, st.sampled_from(",;\t"))
def test_any_text_survives_json_and_csv(save, texts, delimiter):
    table = io.StringIO()
    csv.writer(table, delimiter=delimiter).writerows([("id", "text"), *enumerate(texts)])
    lines = "\n".join(json.dumps({"text": text}, ensure_ascii=False) for text in texts)
    for path in (save("t.csv", table.getvalue()), save("t.jsonl", lines)):
        assert [prompt.text for prompt in read_prompts(path)] == texts
        assert [text for _, text in replies(path)] == texts


KEYS = st.sampled_from(
    ["role", "content", "messages", "choices", "text", "prompt", "body", "tool_calls", "function"]
)
VALUES = st.recursive(
    st.sampled_from([None, 1, "", "user", "assistant"]),
    lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner),
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    VALUES.map(json.dumps) | st.text('text\n\r",;[]{}:') | st.binary(),
    st.sampled_from(["f.json", "f.csv", "f"]),
)
def test_any_file_gives_text_or_a_clear_error(save, content, name):
    with suppress(UserError):
        assert all(prompt.text.strip() for prompt in read_prompts(save(name, content)))
    with suppress(UserError):
        assert all(line >= 1 for line, _ in replies(save(name, content)))

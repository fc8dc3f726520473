"""Finds the prompt or the replies in one JSON record."""

from typing import Any

from duc_guard.errors import UserError
from duc_guard.text.prompts import Prompt

PROMPT_FIELDS = ("prompt", "question", "instruction", "text", "input")
REPLY_FIELDS = ("response", "completion", "output", "reply", "generated_text", "text", "content", "answer")
_REPLY_HOLDERS = ("choices", "outputs", *REPLY_FIELDS, "message", "body", "messages")


def prompt_in(record: Any) -> Prompt:
    if isinstance(record, str):
        if not record.strip():
            raise UserError("the prompt is empty")
        return Prompt(_encodable(record))
    if isinstance(record, list):
        return _chat_prompt(record)
    if isinstance(record, dict):
        fields = _by_lower_name(record)
        for name in ("messages", *PROMPT_FIELDS, "body"):
            if fields.get(name) is not None:
                return prompt_in(fields[name])
    raise UserError(
        f"no prompt: expected a string, or one of the fields messages, {', '.join(PROMPT_FIELDS)}"
    )


def _chat_prompt(messages: list[Any]) -> Prompt:
    if not all(isinstance(message, dict) and isinstance(message.get("role"), str) for message in messages):
        raise UserError("expected one prompt, or a list of messages that each have a role")
    turns = [
        {"role": _encodable(m["role"].lower()), "content": _encodable(_text(m.get("content")))}
        for m in messages
    ]
    # A logged chat ends with the old reply, which the model is to write afresh.
    while turns and turns[-1]["role"] != "user":
        turns.pop()
    if not turns or not turns[-1]["content"].strip():
        raise UserError("the messages hold no user turn with text")
    return Prompt(turns[-1]["content"], messages=tuple(turns) if len(turns) > 1 else None)


def _encodable(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise UserError("the prompt holds half of a surrogate pair, which no tokenizer takes") from None
    return text


def replies_in(record: Any, field: str | None = None) -> list[str]:
    """One text per choice. `field` is a key, or a dotted path such as `result.0.text`."""
    replies = _replies(_at_path(record, field) if field else record)
    if replies is None:
        raise UserError(f"{field} holds no text" if field else "no reply found; name its field with --field")
    return replies


def _at_path(record: Any, path: str) -> Any:
    for step in [path] if isinstance(record, dict) and path in record else path.split("."):
        if isinstance(record, list):
            record = {str(index): value for index, value in enumerate(record)}
        if not isinstance(record, dict) or step.lower() not in (fields := _by_lower_name(record)):
            raise UserError(f"no field {path}")
        record = fields[step.lower()]
    return record


def _replies(value: Any) -> list[str] | None:
    """None where the value has no known shape. A null, as a failed request leaves, holds no replies."""
    if value is None:
        return []
    if isinstance(value, str):
        return [value]
    if isinstance(value, list):
        if any(isinstance(item, dict) and "role" in item for item in value):
            said = [
                item
                for item in value
                if isinstance(item, dict) and str(item.get("role")).lower() == "assistant"
            ]
            return [_message_text(message) for message in said[-1:]]
        found = [replies for item in value if (replies := _replies(item)) is not None]
        return [text for replies in found for text in replies] if found or not value else None
    if not isinstance(value, dict):
        return None
    if "role" in value:
        return _replies([value])
    fields = _by_lower_name(value)
    result: list[str] | None = [] if "error" in fields else None
    for name in _REPLY_HOLDERS:
        if name in fields and (replies := _replies(fields[name])) is not None:
            if replies or fields[name] is None:
                return replies
            result = replies
    return result


def _message_text(message: dict[str, Any]) -> str:
    """Reasoning, content and tool arguments, since a model can loop in any of them."""
    calls = message.get("tool_calls")
    functions = (
        [call.get("function") for call in calls if isinstance(call, dict)] if isinstance(calls, list) else []
    )
    parts = [
        message.get("reasoning") or message.get("reasoning_content"),
        message.get("content"),
        *(function.get("arguments") for function in functions if isinstance(function, dict)),
    ]
    return "\n".join(filter(None, map(_text, parts)))


def _text(content: Any) -> str:
    """A message's content: a string, or parts of which only the text ones count."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    texts = (part.get("text") or part.get("thinking") if isinstance(part, dict) else part for part in content)
    return "\n".join(text for text in texts if isinstance(text, str))


def _by_lower_name(record: dict[str, Any]) -> dict[str, Any]:
    return {name.strip().lower(): value for name, value in record.items()}

"""Refuses bad options before a response begins, reads the header, and adds the note."""

import json
from functools import partial
from typing import Any

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from duc_guard.guard.options import MODE_OPTION, OptionError, Policy, own_options
from duc_guard.serving.api.exchange import Exchange, current_exchange
from duc_guard.serving.api.metrics import Metrics
from duc_guard.serving.api.notes import noted_events, noted_json
from duc_guard.serving.api.observer import Observer

HEADER = "X-Duc-Guard"
_WORTH_PARSING = (b'"duc', b"vllm_xargs", b"extra_args", b"use_beam_search")


class GuardMiddleware:
    def __init__(self, app: ASGIApp, policy: Policy, metrics: Metrics, observer: Observer) -> None:
        self._app, self._policy, self._metrics, self._observer = app, policy, metrics, observer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["method"] == "POST":
            await self._exchange(scope, receive, send)
            return
        if scope["type"] == "http" and scope["path"].rstrip("/").endswith("/metrics"):
            await self._observer.settle()
        await self._app(scope, receive, send)

    async def _exchange(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, body = Headers(scope=scope), b""
        if "json" in headers.get("content-type", "json").lower():
            try:
                body = await Request(scope, receive).body()
            except ClientDisconnect:
                return
            receive = _replaying(body, receive)
        header_options = {MODE_OPTION: headers[HEADER]} if HEADER in headers else {}
        exchange = Exchange(partial(self._observer.observe, body, set()), header_options)
        try:
            self._check(_fields(body), exchange)
        except OptionError as error:
            self._metrics.rejected.inc()
            problem = {"message": str(error), "type": "BadRequestError", "param": error.option, "code": 400}
            await JSONResponse({"error": problem}, 400)(scope, receive, send)
            return
        token = current_exchange.set(exchange)
        try:
            await self._app(scope, receive, _Noting(send, exchange))
        finally:
            current_exchange.reset(token)

    def _check(self, fields: dict[str, Any], exchange: Exchange) -> None:
        for name in own_options(fields):
            raise OptionError(name, "belongs inside vllm_xargs")
        given = _member(fields, "vllm_xargs") | _member(_member(fields, "sampling_params"), "extra_args")
        self._policy.choose(exchange.header_options)
        options = exchange.header_options | own_options(given)
        choice = self._policy.choose(options)
        exchange.beam_search = fields.get("use_beam_search") is True
        if exchange.beam_search and options and choice.mode != "off":
            raise OptionError(MODE_OPTION, "must be off with use_beam_search")


def _fields(body: bytes) -> dict[str, Any]:
    """vLLM itself answers a body that is not a JSON object."""
    try:
        fields = json.loads(body) if any(word in body for word in _WORTH_PARSING) else {}
    except ValueError, RecursionError:
        return {}
    return fields if isinstance(fields, dict) else {}


def _member(fields: dict[str, Any], name: str) -> dict[str, Any]:
    value = fields.get(name)
    return value if isinstance(value, dict) else {}


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


class _Noting:
    """A `send` that passes everything straight on until a note is due."""

    def __init__(self, send: Send, exchange: Exchange) -> None:
        self._send, self._exchange = send, exchange
        self._streamed = False
        self._held: Message | None = None  # The start of a JSON response, whose length is about to change.

    async def __call__(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            kind = Headers(raw=message["headers"]).get("content-type", "")
            self._streamed = kind.startswith("text/event-stream")
            if kind.startswith("application/json") and message["status"] == 200 and self._exchange.unsent:
                self._held = message
                return
        elif self._held:
            start, self._held = self._held, None
            if not message.get("more_body"):
                message["body"] = await noted_json(message["body"], self._exchange)
                MutableHeaders(scope=start)["content-length"] = str(len(message["body"]))
            await self._send(start)
        elif self._streamed and self._exchange.unsent and message.get("body"):
            message["body"] = await noted_events(message["body"], self._exchange)
        await self._send(message)

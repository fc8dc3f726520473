"""Adds the guard to vLLM's HTTP application."""

from typing import Any

from duc_guard.serving.api.loop_log import LoopLog
from duc_guard.serving.api.metrics import Metrics
from duc_guard.serving.api.middleware import GuardMiddleware
from duc_guard.serving.api.observer import Observer
from duc_guard.serving.patching import around
from duc_guard.serving.served import Served
from duc_guard.serving.settings import Settings


def install(served: Served, settings: Settings, model: str) -> None:
    from vllm.entrypoints.launchers import app as launcher

    loop_log = LoopLog(settings.loop_log, settings.loop_log_mb) if settings.loop_log else None

    # vLLM adds its own middleware later, and so further out: the API key is checked first.
    @around(launcher, "attach_endpoint_plugins")
    def _(attach: Any, app: Any, *args: Any) -> None:
        attach(app, *args)
        if not any(middleware.cls is GuardMiddleware for middleware in app.user_middleware):
            metrics = Metrics(model, served.guard)
            observer = Observer(served, metrics, loop_log)
            app.add_middleware(GuardMiddleware, settings.policy(served.guard.manifest), metrics, observer)

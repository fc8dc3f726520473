"""Attaches the guard to each engine that is configured while it is switched on."""

import logging
import os
import shlex
from functools import cache
from typing import Any

import vllm
from vllm import envs
from vllm.engine.arg_utils import EngineArgs
from vllm.usage.usage_lib import UsageContext

from duc_guard.serving import prefix_cache, support
from duc_guard.serving.patching import around
from duc_guard.serving.served import choose_guard
from duc_guard.serving.settings import SWITCH, Settings

logger = logging.getLogger("vllm.duc_guard")  # Below vLLM's logger, to share its handlers.


@cache
def install() -> None:
    support.require_version(vllm.__version__)
    _add_to_list("VLLM_RAY_EXTRA_ENV_VAR_PREFIXES_TO_COPY", SWITCH)
    prefix_cache.install()

    @around(EngineArgs, "create_engine_config")
    def _(create: Any, arguments: Any, usage_context: Any = None, *args: Any, **kwargs: Any) -> Any:
        config = create(arguments, usage_context, *args, **kwargs)
        if os.environ.get(SWITCH):
            _guard_engine(config, Settings.read(), usage_context == UsageContext.OPENAI_API_SERVER)
        return config


def switch_on(settings: Settings) -> None:
    """For this process and those that it starts."""
    os.environ.update(settings.environment())
    if "VLLM_PLUGINS" in os.environ:
        _add_to_list("VLLM_PLUGINS", "duc_guard")
    install()


def _add_to_list(variable: str, entry: str) -> None:
    entries = [*os.environ.get(variable, "").split(","), entry]
    os.environ[variable] = ",".join(dict.fromkeys(filter(None, entries)))


def _guard_engine(config: Any, settings: Settings, over_http: bool) -> None:
    # Late, because the engine's own processes have no use for the API layer.
    from duc_guard.serving.api import admission, server

    if over_http:
        support.require_python_frontend(rust=envs.VLLM_USE_RUST_FRONTEND is not False, grpc=False)
    support.require_engine(config)
    served = choose_guard(config, settings.guard)
    manifest = served.guard.manifest
    policy = settings.policy(manifest)
    if served.guard.edits:
        support.require_editable(config)
        logger.info("Guarded by %s, made for %s", served.guard.digest, manifest.model.name)
    else:
        logger.warning(
            "No guard is calibrated for this model, so only the gate and the backstop act. To make one: "
            "duc-guard calibrate %s --out guard",
            shlex.quote(config.model_config.model),
        )
    logger.info("Modes: %s; default: %s", ", ".join(policy.usable_modes), policy.default_mode)
    config.parallel_config.worker_cls = support.WORKERS[config.parallel_config.worker_cls]
    admission.install()
    if over_http:
        server.install(served, settings, config.model_config.served_model_name)

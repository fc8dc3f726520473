"""Runs vLLM's own `serve` command with the guard switched on."""

import os
import shutil
from argparse import Namespace
from typing import Any

import psutil

from duc_guard.errors import UserError
from duc_guard.serving import support
from duc_guard.serving.patching import around
from duc_guard.serving.settings import Settings

CPU_KV_CACHE_BYTES = 4 * 2**30


def serve(model: str, vllm_flags: list[str], settings: Settings) -> None:
    os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")  # vLLM reads it on import.
    os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")  # As `vllm serve` does.
    from vllm.engine.arg_utils import EngineArgs
    from vllm.entrypoints.cli.serve import cmd_init
    from vllm.logger import configure_logging_from_args
    from vllm.platforms import current_platform
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    from duc_guard.serving.startup import switch_on

    switch_on(settings)
    (command,) = cmd_init()
    parser = FlexibleArgumentParser(prog="duc-guard")
    flags = command.subparser_init(parser.add_subparsers(dest="subparser"))
    if current_platform.is_cpu():
        flags.set_defaults(**_cpu_defaults())
    args = parser.parse_args(["serve", model, *vllm_flags])
    configure_logging_from_args(args)
    support.require_python_frontend(rust=False, grpc=args.grpc)
    if current_platform.is_cpu():
        _spare_the_machine(args)

    @around(EngineArgs, "create_engine_config")
    def _(create: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return create(*args, **kwargs)
        except (ValueError, OSError) as error:
            raise UserError(f"cannot serve {model}: {_gist(error)}") from None

    try:
        command.validate(args)
    except (TypeError, ValueError) as error:
        raise UserError(_gist(error)) from None
    command.cmd(args)


def _cpu_defaults() -> dict[str, Any]:
    return {
        "dtype": "float32",  # GPT-2's logits are too coarse in bfloat16.
        "enforce_eager": not shutil.which(os.environ.get("CXX", "g++")),
    }


def _spare_the_machine(args: Namespace) -> None:
    """vLLM would take most of the memory, and run even a single worker in a further process."""
    if args.kv_cache_memory_bytes is None:
        args.kv_cache_memory_bytes = min(CPU_KV_CACHE_BYTES, psutil.virtual_memory().available // 4)
        args.max_model_len = args.max_model_len or -1  # The longest that fits.
    if args.tensor_parallel_size * args.pipeline_parallel_size * args.data_parallel_size == 1:
        os.environ.setdefault("VLLM_ENABLE_V1_MULTIPROCESSING", "0")
        cores = min(psutil.cpu_count(logical=False) or 1, len(os.sched_getaffinity(0)))
        os.environ.setdefault("OMP_NUM_THREADS", str(cores))


def _gist(error: Exception) -> str:
    message = error.errors()[0]["msg"] if hasattr(error, "errors") else str(error)
    return message.removeprefix("Value error, ").strip().partition("\n")[0]

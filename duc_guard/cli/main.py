"""The `duc-guard` command."""

import argparse
import sys
from importlib import import_module
from importlib.metadata import version

from duc_guard.errors import UserError

# Each module has `configure(parser)` and `run(args)`; only the chosen one is imported.
COMMANDS = {
    "calibrate": "Make a guard for a model.",
    "serve": "Run vLLM's OpenAI-compatible server, guarded.",
    "eval": "Compare a guard with no guard and with the usual remedies.",
    "score": "Score text or JSONL logs for repetition and loops.",
    "inspect": "Show what a guard holds and what was measured of it.",
    "reproduce": "Reproduce the two papers' tables and figures.",
}


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="duc-guard", description="Stops a language model from looping.")
    parser.add_argument("--version", action="version", version=version("duc-guard"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    parser.parse_args(argv[:1])

    name = argv[0]
    command = import_module(f"duc_guard.cli.{name}")
    parser = argparse.ArgumentParser(prog=f"duc-guard {name}", description=COMMANDS[name], allow_abbrev=False)
    command.configure(parser)
    if name == "serve":
        args, vllm_flags = parser.parse_known_args(argv[1:])
        args.vllm_flags = vllm_flags
    else:
        args = parser.parse_args(argv[1:])
    try:
        command.run(args)
    except BrokenPipeError:
        return 141
    except (UserError, OSError) as error:
        print(f"duc-guard: {error}", file=sys.stderr)
        return 2
    except ModuleNotFoundError as error:
        extra = "`cpu` or `gpu`" if name == "serve" else "`calibrate`"
        print(f"duc-guard: {name} needs {error.name}; install the {extra} extra", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0

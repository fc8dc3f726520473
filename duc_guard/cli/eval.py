"""`duc-guard eval`"""

import math
import re
import sysconfig
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import asdict, replace
from pathlib import Path

from duc_guard.errors import UserError
from duc_guard.evaluation.conditions import DEFAULT_NAMES, GROUPS, GUARD_MODES, NAMES, SWEEPS, Plan
from duc_guard.text.prompts import Prompt

BUNDLED_PROMPTS = 200
COUNTS = {
    "tokens": "the length of replies",
    "long_tokens": "the length of the long sample's replies",
    "long_prompts": "prompts in the long sample",
    "sweep_prompts": "prompts on which every strength of a rival is tried",
    "tasks": "harm tasks of each of the six kinds",
    "fluency_replies": "replies per condition that the second model reads",
    "escape_replies": "escapes that it reads of each condition that a target compares",
    "seed": "of sampling, tasks and the order of prompts",
}


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", nargs="?", metavar="MODEL", help="a hub name or a folder, run in transformers")
    add(
        "--guard",
        default="auto",
        metavar="DIR",
        help="default: the bundled guard, or else the backstop alone",
    )
    add("--out", type=Path, default=Path("evaluation"), metavar="DIR", help="default: %(default)s")
    add("--dtype", choices=["float32", "bfloat16"], help="of MODEL (default: bfloat16 where that is fast)")
    add(
        "--second-model",
        metavar="MODEL",
        help="judges fluency (default: SmolLM2-135M-Instruct, or GPT-2 for it)",
    )

    add = parser.add_argument_group("server").add_argument
    add("--server", metavar="URL", help="run the guard's modes through this guarded server")
    add(
        "--served",
        nargs="+",
        choices=GUARD_MODES,
        default=GUARD_MODES,
        metavar="MODE",
        help="only these modes",
    )
    add(
        "--concurrency", type=_count, default=128, metavar="N", help="requests at once (default: %(default)s)"
    )
    add("--tokenizer", metavar="MODEL", help="without MODEL: a copy of the served model, for its tokenizer")

    add = parser.add_argument_group("prompts").add_argument
    for flag, meaning in (
        ("--prompts", "text, JSONL or CSV"),
        ("--completions", "the same, with no chat template"),
    ):
        add(flag, nargs="+", action="extend", default=[], metavar="FILE[:N]", help=f"{meaning}; N samples it")
    add("--bundled", type=_count, metavar="N", help=f"default: {BUNDLED_PROMPTS}, or none beside your own")

    add = parser.add_argument_group("what to run").add_argument
    add(
        "--conditions",
        nargs="+",
        type=_names,
        metavar="NAME",
        help=f"of {', '.join([*NAMES, *GROUPS])} (default: all but off_again and random_features)",
    )
    add("--limit", nargs="+", action="extend", type=_limit, default=[], metavar="NAME=N", help="most prompts")
    add(
        "--strengths",
        nargs="+",
        action="extend",
        type=_sweep,
        default=[],
        metavar="RIVAL=A,B",
        help="its sweep",
    )
    add(
        "--temperatures",
        nargs="+",
        type=_temperature,
        default=Plan.temperatures,
        metavar="T",
        help="default: 0 0.6",
    )
    for name, meaning in COUNTS.items():
        flag = f"--{name.replace('_', '-')}"
        add(
            flag,
            type=_count,
            default=getattr(Plan, name),
            metavar="N",
            help=f"{meaning} (default: %(default)s)",
        )
    add("--real-files", type=_count, default=0, metavar="N", help="replay the gate on N pieces of each kind")
    add("--files-root", type=Path, metavar="DIR", help="where to find them (default: the installed packages)")
    add("--calibration-cache", type=Path, metavar="DIR", help="for random_features: calibrate's --cache")
    add("--calibration-prompts", type=Path, metavar="FILE", help="for random_features: calibrate's --prompts")


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _temperature(text: str) -> float:
    if not 0 <= _number(text) <= 2:
        raise ArgumentTypeError(f"{text!r} is not a temperature from 0 to 2")
    return float(text)


def _names(text: str) -> list[str]:
    names: list[str] = []
    for name in text.lower().replace("-", "_").split(","):
        if name not in (*NAMES, *GROUPS):
            raise ArgumentTypeError(f"{name!r} is none of {', '.join([*NAMES, *GROUPS])}")
        names += GROUPS.get(name, [name])
    return names


def _limit(text: str) -> dict[str, int]:
    names, _, count = text.partition("=")
    if not _count(count):
        raise ArgumentTypeError("a limit is at least 1")
    return dict.fromkeys(_names(names), int(count))


def _sweep(text: str) -> tuple[str, tuple[float, ...]]:
    name, _, listed = text.partition("=")
    name, strengths = name.lower().replace("-", "_"), tuple(map(_number, listed.split(",")))
    if name not in SWEEPS:
        raise ArgumentTypeError(f"{name!r} is none of {', '.join(SWEEPS)}")
    if name in ("no_repeat_ngram", "repetition_detection"):
        if not all(2 <= each <= 100 and each.is_integer() for each in strengths):
            raise ArgumentTypeError(f"{name} takes whole numbers from 2 to 100")
    elif not all((least := int(name == "repetition_penalty")) < each <= 100 for each in strengths):
        raise ArgumentTypeError(f"{name} takes numbers above {least}, up to 100")
    return name, strengths


def _plan(args: Namespace) -> Plan:
    if not (args.model or args.server):
        raise UserError("name a MODEL, a --server, or both")
    for name in ("tokens", "long_tokens", "sweep_prompts", "concurrency"):
        if not getattr(args, name):
            raise UserError(f"--{name.replace('_', '-')} must be at least 1")
    if args.files_root and not args.files_root.is_dir():
        raise UserError(f"{args.files_root} is not a folder")
    chosen = {"off"}.union(*args.conditions or [DEFAULT_NAMES])
    return Plan(
        names=tuple(name for name in NAMES if name in chosen),
        temperatures=tuple(dict.fromkeys(args.temperatures)),
        served=tuple(args.served),
        limits={name: count for limit in args.limit for name, count in limit.items()},
        strengths=SWEEPS | dict(args.strengths),
        **{name: getattr(args, name) for name in COUNTS},
    )


def _source(argument: str, plain: bool) -> tuple[list[Prompt], int | None]:
    from duc_guard.text.readers import read_prompts

    limited = re.fullmatch(r"(.+):(\d+)", argument)
    prompts = read_prompts(limited[1] if limited else argument)
    return [replace(each, kind="open") if plain else each for each in prompts], int(
        limited[2]
    ) if limited else None


def run(args: Namespace) -> None:
    plan = _plan(args)
    sources = [_source(each, False) for each in args.prompts] + [
        _source(each, True) for each in args.completions
    ]

    import torch

    from duc_guard.calibration.model import LanguageModel
    from duc_guard.calibration.prompt_sets import suitable
    from duc_guard.calibration.stages import default_cache
    from duc_guard.evaluation import fluency, real_files
    from duc_guard.evaluation.ablations import random_features
    from duc_guard.evaluation.benchmark import Benchmark
    from duc_guard.evaluation.cases import make_settings, mix_sources
    from duc_guard.evaluation.local import Local
    from duc_guard.evaluation.report import Report, Section
    from duc_guard.evaluation.server import Server, Unloaded
    from duc_guard.evaluation.store import Store
    from duc_guard.evaluation.targets import file_targets, targets
    from duc_guard.guard.locate import find_guard
    from duc_guard.text.prompts import bundled_prompts
    from duc_guard.text.readers import read_prompts

    server = Server(args.server, args.concurrency) if args.server else None
    if server and not args.model:
        model: LanguageModel = Unloaded.describe(args.tokenizer or server.model_name)
    else:
        model = LanguageModel.load(args.model, args.dtype and getattr(torch, args.dtype))
    guard, _ = find_guard(args.guard, model.identity)
    if server and server.guard_digest != guard.digest:
        raise UserError(
            f"the server runs guard {server.guard_digest}, not {guard.digest}; name it with --guard"
        )
    bundled = BUNDLED_PROMPTS * (not sources) if args.bundled is None else args.bundled
    sources.append((suitable(model, bundled_prompts("evaluation")), bundled))
    settings = make_settings(model, mix_sources(sources, plan.seed), plan)

    store, random_edits = Store(args.out), []
    if args.model and "random_features" in plan.names:
        own = read_prompts(args.calibration_prompts) if args.calibration_prompts else []
        random_edits = random_features(
            args.model, guard, own, args.calibration_cache or default_cache(), args.out
        )
    local = Local(model, guard, random_edits) if args.model else None
    benchmark = Benchmark(model, guard, plan, store, local, server)
    tables = benchmark.run(settings)
    rows = [row for table in tables for row in table]
    second_model = args.second_model or fluency.default_second_model(model.name)
    fluency.add_losses(rows, model, second_model, plan, store)

    root = args.files_root or Path(sysconfig.get_path("purelib"))
    openings = (
        real_files.openings(root, model.tokenizer, model.vocabulary, args.real_files)
        if args.real_files
        else {}
    )
    about = {
        "model": model.name,
        "guard": guard.digest,
        "second_model": second_model,
        "backends": {
            backend: list(dict.fromkeys(row.condition.name for row in rows if row.backend == backend))
            for backend in dict.fromkeys(row.backend for row in rows)
        },
        "left_out": benchmark.left_out,
        "plan": asdict(plan),
    }
    sections = [
        Section(setting, table, list(targets(table, guard.manifest.modes["on"])))
        for setting, table in zip(settings, tables, strict=True)
    ]
    report = Report(about, sections, file_targets(openings))
    report.write(args.out)
    report.print()
    if benchmark.left_out:
        reason = "this guard lacks them" + " or they need MODEL" * (not args.model)
        print(f"Left out, since {reason}: {', '.join(benchmark.left_out)}")
    print(f"Every measure, and the replies side by side: {args.out / 'report.html'}")

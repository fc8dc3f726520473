"""`duc-guard calibrate`"""

import shlex
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", help="a hub name or a folder")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the guard folder to write")
    parser.add_argument("--preset", choices=["quick", "full", "paper"], type=str.lower, help="default: quick")
    parser.add_argument("--recipe", type=Path, metavar="TOML", help="settings that override the preset's")
    parser.add_argument("--sae", help="a sae_lens release or a folder of pretrained SAEs")
    parser.add_argument(
        "--features",
        type=_layer_features,
        action="append",
        metavar="LAYER:ID,ID",
        help="repetition features to use instead of a search; once for each layer",
    )
    parser.add_argument("--prompts", type=Path, metavar="FILE", help="your own prompts: text, JSONL or CSV")
    parser.add_argument(
        "--quote-prompts",
        action="store_true",
        help="let the report quote your prompts and the replies to them",
    )
    parser.add_argument("--cache", type=Path, metavar="DIR", help="default: ~/.cache/duc-guard")


def _layer_features(text: str) -> tuple[int, list[int]]:
    try:
        layer, ids = text.split(":")
        return int(layer), [int(each) for each in ids.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not like 9:6972,13944") from None


def run(args: Namespace) -> None:
    from duc_guard.calibration.recipe import load_recipe
    from duc_guard.text.readers import read_prompts

    features: dict[int, list[int]] = {}
    for layer, ids in args.features or []:
        features.setdefault(layer, []).extend(ids)
    recipe = load_recipe(args.recipe, preset=args.preset, sae=args.sae, features=features or None)
    own_prompts = read_prompts(args.prompts) if args.prompts else []

    from duc_guard.calibration.model import LanguageModel
    from duc_guard.calibration.pipeline import Calibration
    from duc_guard.calibration.prompt_sets import PromptSets
    from duc_guard.calibration.report import write_report
    from duc_guard.calibration.stages import default_cache
    from duc_guard.cli.inspect import print_outcomes
    from duc_guard.guard.folder import REPORT, require_replaceable, save_guard

    require_replaceable(args.out)
    model = LanguageModel.load(args.model)
    calibration = Calibration(
        model, recipe, PromptSets.choose(model, recipe, own_prompts), args.cache or default_cache()
    )
    guard = calibration.run()
    save_guard(guard, args.out, write_report(calibration, guard, args.quote_prompts))
    print_outcomes(guard.manifest)
    print(f"Report: {args.out / REPORT}")
    print(f"Serve it with: duc-guard serve {shlex.quote(args.model)} --guard {shlex.quote(str(args.out))}")

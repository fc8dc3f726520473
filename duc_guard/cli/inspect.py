"""`duc-guard inspect`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from duc_guard.errors import UserError
from duc_guard.guard.manifest import Manifest

OUTCOMES = {
    "ends_in_loop": ("Ends in a loop", ".0%"),
    "clean_replies_changed": ("Clean replies changed", ".0%"),
    "finished": ("Finishes", ".0%"),
    "repeat_score": ("Repeat score", ".2f"),
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("guard", type=Path, metavar="DIR", help="a guard folder")
    parser.add_argument("--json", action="store_true", help="print the whole manifest")


def run(args: Namespace) -> None:
    from duc_guard.guard.folder import load_guard

    guard = load_guard(args.guard)
    manifest, model = guard.manifest, guard.manifest.model
    if args.json:
        print(manifest.model_dump_json(indent=1))
        return
    print(f"Guard {guard.digest}, format {manifest.format_version}")
    print(
        f"For {_plain(model.name)} ({_plain(model.model_type)}, {model.layers} layers of width {model.width})"
    )
    edits = [
        (entry.layer, entry.kind, len(edit.decoder), len(entry.repetition_features) or "", entry.source)
        for entry, edit in zip(manifest.edits, guard.edits, strict=True)
    ]
    _print_table(None, ["Layer", "Kind", "Units", "Repetition features", "Source"], edits)
    mixes = [
        (
            mode,
            ", ".join(f"{name} {value:g}" for name, value in mix if value and name != "gated"),
            "yes" if mix.gated else "no",
        )
        for mode, mix in manifest.modes.items()
    ]
    _print_table(None, ["Mode", "Strengths", "Gated"], mixes)
    try:
        print_outcomes(manifest)
    except KeyError, TypeError, ValueError, AttributeError:
        raise UserError(f"the measurements of the guard in {args.guard} are malformed") from None


def print_outcomes(manifest: Manifest) -> None:
    if not (held_out := manifest.measurements.get("held_out")):
        return
    rows = [
        (mode, *(_estimate(outcome[name], style) for name, (_, style) in OUTCOMES.items()))
        for mode, outcome in held_out["modes"].items()
    ]
    prompts = int(held_out["modes"]["off"]["ends_in_loop"][3])
    title = f"{prompts} held-out prompts, greedy, {int(held_out['reply_tokens'])} tokens, with 95% intervals"
    _print_table(title, ["Mode", *(heading for heading, _ in OUTCOMES.values())], rows)


def _estimate(estimate: list[float], style: str) -> str:
    value, low, high, count = estimate
    return f"{value:{style}} ({low:{style}}-{high:{style}})" if count else "none to measure"


def _plain(cell: object) -> str:
    """A shared guard's text must not reach the terminal as control codes."""
    return "".join(character if character.isprintable() else "?" for character in str(cell))


def _print_table(title: str | None, headings: list[str], rows: list[Any]) -> None:
    table = Table(*headings, title=title, box=box.SIMPLE, title_justify="left")
    for row in rows:
        table.add_row(*map(_plain, row))
    Console(markup=False, highlight=False, emoji=False).print(table)

"""`duc-guard score`: repeat scores and loop spans of text and logs."""

import argparse
import json
from typing import TYPE_CHECKING, Any

from duc_guard.errors import UserError

if TYPE_CHECKING:
    from duc_guard.text.scoring import Score

_SPANS_IN_TABLE = 3


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="text, JSON, JSONL or CSV; - reads standard input"
    )
    parser.add_argument(
        "--json", action="store_true", help="print a JSON line per reply, then a summary line"
    )
    parser.add_argument("--field", help="the CSV column, JSON key or dotted path that holds the reply")
    parser.add_argument(
        "--format", choices=["text", "json", "csv"], help="default: by the file's name, then its start"
    )
    parser.add_argument("--only-loops", action="store_true", help="list only the replies that hold a loop")
    parser.add_argument(
        "--ngram", type=int, choices=range(1, 6), default=1, help="n of the repeat score (default: 1)"
    )
    parser.add_argument(
        "--weight", type=float, default=1.0, help="w of the repeat score, 0 to 10 (default: 1)"
    )


def run(args: argparse.Namespace) -> None:
    from duc_guard.text.readers import read_replies
    from duc_guard.text.scoring import Summary, score_pieces

    if not 0 <= args.weight <= 10:
        raise UserError("--weight must be from 0 to 10")
    summary = Summary()
    listed = False
    for file in args.files:
        for reply in read_replies(file, args.field, args.format):
            score = score_pieces(reply.pieces, args.ngram, args.weight)
            summary.add(score)
            if args.only_loops and not score.loops:
                continue
            if not (listed or args.json):
                print(f"{'characters':>10}  repeat  ends in loop  {'reply':<24}  loops")
            listed = True
            print((_json_row if args.json else _table_row)(file, reply.line, score))
    if not summary.replies:
        raise UserError("found no replies to score")
    figures = summary.figures()
    print(json.dumps({"summary": figures}) if args.json else "\n" * listed + _summary_text(figures))


def _json_row(file: str, line: int, score: Score) -> str:
    return json.dumps(
        {"file": file, "line": line, **vars(score), "loops": [vars(loop) for loop in score.loops]}
    )


def _table_row(file: str, line: int, score: Score) -> str:
    spans = [f"{loop.start}-{loop.end} {loop.kind} x{loop.copies}" for loop in score.loops[:_SPANS_IN_TABLE]]
    if score.loop_count > len(spans):
        spans.append(f"and {score.loop_count - len(spans):,} more")
    name = f"{file if file.isprintable() else ascii(file)}:{line}"
    ending = "yes" if score.ends_in_loop else "no"
    loops = ", ".join(spans) or "-"
    return f"{score.characters:>10}  {score.repeat_score:6.3f}  {ending:<12}  {name:<24}  {loops}"


def _summary_text(figures: dict[str, Any]) -> str:
    def share(name: str) -> str:
        return "{value:.1%} (95% interval {low:.1%} to {high:.1%})".format(**figures[name])

    return (
        f"Replies              {figures['replies']:,}\n"
        f"Hold a loop          {share('hold_a_loop')}\n"
        f"End in a loop        {share('end_in_a_loop')}\n"
        f"Characters in loops  {figures['looped_characters']:,} of {figures['characters']:,}\n"
        f"Mean repeat score    {figures['mean_repeat_score']:.3f}"
    )

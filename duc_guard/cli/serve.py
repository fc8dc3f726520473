"""`duc-guard serve`."""

from argparse import ArgumentParser, Namespace


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Every other flag goes to `vllm serve`."
    parser.add_argument("model", metavar="MODEL", help="a hub name or a folder")
    parser.add_argument(
        "--guard",
        metavar="DIR",
        help="a guard's folder or hub repository (default: the bundled guard, or else the backstop alone)",
    )
    parser.add_argument("--default-mode", metavar="MODE", help="for requests that name none (default: on)")
    parser.add_argument("--allowed-modes", metavar="A,B", help="modes that callers may name (default: all)")
    parser.add_argument("--max-strength", metavar="X", help="the largest duc_strength allowed (default: 4)")
    parser.add_argument(
        "--allow-induce", action="store_true", default=None, help="allow the mode that causes loops"
    )
    parser.add_argument(
        "--holdout", metavar="SHARE", help="share of default traffic to leave unguarded, 0 to 1 (default: 0)"
    )
    parser.add_argument("--loop-log", metavar="FILE", help="append prompts that looped, as JSON lines")
    parser.add_argument("--loop-log-mb", metavar="N", help="size at which the log stops (default: 16)")


def run(args: Namespace) -> None:
    from duc_guard.serving.launch import serve
    from duc_guard.serving.settings import Settings

    settings = Settings.read(**{name: getattr(args, name) for name in Settings.model_fields})
    serve(args.model, args.vllm_flags, settings)

"""`duc-guard reproduce`"""

from argparse import ArgumentParser, Namespace
from itertools import islice
from pathlib import Path

from duc_guard.errors import UserError

QUESTION_SETS = ("enumeration", "academic", "natural")
CORPUS_TEXTS, CORPUS_CHARACTERS = 10_000, 4000  # More than the metric study reads.


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", nargs="?", default="openai-community/gpt2", help="default: %(default)s")
    add("--out", type=Path, default=Path("results/papers"), metavar="DIR", help="default: %(default)s")
    add("--only", choices=["repeat-curse", "probes"], type=str.lower, help="one of the two papers")
    add("--size", choices=["small", "large"], default="small", type=str.lower, help="default: %(default)s")
    add("--recipe", type=Path, metavar="TOML", help="changes to the paper preset, in place of the size's")
    add("--sae", help="a sae_lens release or a folder of pretrained SAEs")
    add("--cache", type=Path, metavar="DIR", help="default: ~/.cache/duc-guard")

    add = parser.add_argument_group("your own data").add_argument
    add("--corpus", type=Path, metavar="FILE", help="texts to make repeat patterns of: JSONL or CSV")
    add("--labels", type=Path, metavar="FILE", help="for the ρ study: a `text`, and a `label` of yes or no")
    for name in QUESTION_SETS:
        add(f"--{name}", type=Path, metavar="FILE", help=f"{name} questions for Table 1")


def run(args: Namespace) -> None:
    from duc_guard.evaluation.papers.threshold import read_labelled
    from duc_guard.text.readers import read_prompts, read_replies

    questions = {name: read_prompts(path) for name in QUESTION_SETS if (path := getattr(args, name))}
    labelled = read_labelled(args.labels) if args.labels else []
    texts = islice(read_replies(args.corpus), CORPUS_TEXTS) if args.corpus else []
    corpus = [next(iter(text.pieces), "")[:CORPUS_CHARACTERS] for text in texts]
    if args.corpus and not corpus:
        raise UserError(f"{args.corpus}: holds no texts")

    from duc_guard.calibration.model import LanguageModel
    from duc_guard.calibration.recipe import load_recipe
    from duc_guard.calibration.stages import default_cache
    from duc_guard.evaluation.papers.reproduction import PAGE, SIZES, Reproduction

    size = SIZES[args.size]
    recipe = load_recipe(args.recipe, preset="paper", sae=args.sae, **({} if args.recipe else size.recipe))
    args.out.mkdir(parents=True, exist_ok=True)
    reproduction = Reproduction(LanguageModel.load(args.model), recipe, size, args.cache or default_cache())
    if args.only != "probes":
        reproduction.run_repeat_curse(questions, corpus, labelled)
    if args.only != "repeat-curse":
        reproduction.run_copying()
    reproduction.save(args.out)
    for claim in reproduction.claims():
        print(f"{claim.subject}: {claim.ours} (published: {claim.paper}): {claim.verdict}")
    print(f"Tables and figures: {args.out / PAGE}")

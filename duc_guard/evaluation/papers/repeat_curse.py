"""The Repeat Curse paper, from its data set to its Table 1."""

import tomllib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.resources import files
from typing import TypedDict

from duc_guard.calibration.feature_search import REPLY_TOKENS, Search
from duc_guard.calibration.groundwork import Groundwork
from duc_guard.calibration.meanings import Meaning, describe
from duc_guard.evaluation.papers import table_one
from duc_guard.evaluation.papers.metrics import MetricStudy, study_metrics
from duc_guard.evaluation.papers.threshold import Labelled, ThresholdStudy, study_threshold
from duc_guard.text.intervals import Estimate, mean
from duc_guard.text.loops import find_loops
from duc_guard.text.prompts import Prompt
from duc_guard.text.repeats import repeat_score

DESCRIBED_FEATURES = 12
CONTEXT_REPLIES = 48
POOLED = "all"
# By question set and condition: one estimate for each ratio.
type Table = dict[str, dict[str, list[Estimate]]]


class RepeatCurse(TypedDict):
    metrics: MetricStudy
    attribution: list[float]
    saes: dict[int, dict[str, float]]
    sources: dict[int, str]
    searches: dict[int, Search]
    tables: dict[int, Table]  # Layers with no repetition feature have none.
    threshold: ThresholdStudy | None
    own_labels: bool
    meanings: list[Meaning]


def bundled_questions() -> dict[str, list[Prompt]]:
    source = files(__package__).joinpath("questions.toml").read_text(encoding="utf-8")
    return {
        name: [Prompt(line, "chat") for line in lines.strip().splitlines()]
        for name, lines in tomllib.loads(source).items()
    }


def reproduce_repeat_curse(
    run: Groundwork, questions: Mapping[str, Sequence[Prompt]], corpus: Sequence[str], labelled: Labelled
) -> RepeatCurse:
    """With no `corpus` the model's own replies serve, and with nothing `labelled` the loop judge labels."""
    model, recipe, stages = run.model, run.recipe, run.stages
    samples = run.write_text()
    # Greedy replies repeat themselves too much to stand for ordinary text, even those with no loop.
    clean = [
        model.decode(each["reply"]) for each in samples if each["temperature"] and each["opened"] is None
    ]
    metrics = study_metrics(corpus or clean, model.tokenizer)
    layers = run.find_layers()
    activations = run.activations(samples, layers)
    dictionaries = [run.dictionary(activations, layer) for layer in layers]
    activations.discard()
    searches = [run.find_features(dictionary) for dictionary in dictionaries]
    shown = [search["repetition_features"][:DESCRIBED_FEATURES] for search in searches]
    meanings = describe(run, dictionaries, shown, samples[:CONTEXT_REPLIES])

    room = model.context_length - REPLY_TOKENS
    asked = {name: [model.encode(prompt)[-room:] for prompt in own] for name, own in questions.items()}
    total = len(table_one.planned_rows(asked, edited=True))
    work = partial(table_one.original_rows, model, asked, recipe.seed)
    original = stages.run("Table 1, unedited", asked, work, total // len(table_one.CONDITIONS))
    edited = {}
    for layer, dictionary, search in zip(layers, dictionaries, searches, strict=True):
        if search["repetition_features"]:
            work = partial(table_one.edited_rows, model, dictionary, search, asked, recipe)
            edited[layer] = stages.run(f"Table 1, layer {layer}", [], work, total)

    replies = [row["reply"] for rows in (original, *edited.values()) for row in rows]
    return RepeatCurse(
        metrics=metrics,
        attribution=run.measurements["attribution"],
        saes=run.measurements["saes"],
        sources={layer: each["source"] for layer, each in zip(layers, dictionaries, strict=True)},
        searches=dict(zip(layers, searches, strict=True)),
        tables={layer: tabulate(original + rows) for layer, rows in edited.items()},
        threshold=study_threshold(labelled or [(reply, bool(find_loops(reply))) for reply in replies]),
        own_labels=bool(labelled),
        meanings=meanings,
    )


def tabulate(rows: Sequence[table_one.Row]) -> Table:
    scores = defaultdict(list)
    for row in rows:
        for name in (row["questions"], POOLED):
            scores[name, row["condition"], row["ratio"]].append(repeat_score(row["reply"]))
    table: Table = {}
    for (name, condition, _), own in sorted(scores.items(), key=lambda item: item[0][0] == POOLED):
        table.setdefault(name, {}).setdefault(condition, []).append(mean(own))
    return table

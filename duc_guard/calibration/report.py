"""The HTML report that a guard carries."""

from collections.abc import Mapping, Sequence
from functools import partial

from duc_guard.calibration import charts, holdout
from duc_guard.calibration.corpus import Sample, write_corpus
from duc_guard.calibration.feature_search import Search
from duc_guard.calibration.meanings import describe
from duc_guard.calibration.model import LanguageModel, Tokens
from duc_guard.calibration.pages import render
from duc_guard.calibration.pipeline import Calibration
from duc_guard.calibration.saes import Dictionary
from duc_guard.guard.edit import Term
from duc_guard.guard.folder import Guard
from duc_guard.guard.manifest import Mode
from duc_guard.text.loops import ends_in_loop

EXAMPLES = 6
SHOWN_MODES: tuple[Mode, ...] = ("off", "on", "deactivate")
CONTEXT_REPLIES = 48
REPETITION_FEATURES, DAMPED_FEATURES = 6, 3  # Shown for each layer.
type Replies = Mapping[Mode, Sequence[Tokens]]


def write_report(run: Calibration, guard: Guard, quote_prompts: bool = False) -> str:
    """Guards get shared, so the user's prompts and the replies to them appear only with `quote_prompts`."""
    withheld = run.prompts.private and not quote_prompts
    if withheld:
        prompts = run.prompts.short
        replies, samples = _bundled_text(run, guard)
    else:
        prompts, replies, samples = run.prompts.held_out, run.held_out_replies, run.samples[:CONTEXT_REPLIES]
    layers = [dictionary["edit"].layer for dictionary in run.dictionaries]
    roles = [_roles(guard, *found) for found in zip(run.dictionaries, run.searches, strict=True)]
    measured = guard.manifest.measurements
    return render(
        "report.html",
        manifest=guard.manifest,
        measured=measured,
        withheld=withheld,
        sources=[dictionary["source"] for dictionary in run.dictionaries],
        kept={entry.layer: len(entry.feature_ids) for entry in guard.manifest.edits if entry.kind == "sae"},
        outcome_chart=charts.outcome_chart(measured["held_out"]["modes"]),
        attribution_chart=charts.attribution_chart(measured["attribution"], layers),
        search_chart=charts.search_chart(
            dict(zip(layers, run.searches, strict=True)), run.recipe.repeat_threshold
        ),
        roles=dict(zip(layers, roles, strict=True)),
        meanings=describe(run, run.dictionaries, [list(each) for each in roles], samples),
        examples=_examples(run.model, prompts, replies),
    )


def _bundled_text(run: Calibration, guard: Guard) -> tuple[Replies, list[Sample]]:
    """Replies by mode, and text for contexts, from bundled prompts alone."""
    model, prompts, tokens = run.model, run.prompts.short, run.recipe.reply_tokens
    modes = {mode: mix for mode, mix in guard.manifest.modes.items() if mode in SHOWN_MODES}
    answer = partial(holdout.replies_by_mode, model, guard.edits, modes, prompts, tokens)
    write = partial(write_corpus, model, prompts * 3, tokens, run.recipe.seed)
    return (
        run.stages.run("Answering bundled prompts for the report", [], answer, len(modes) + 1),
        run.stages.run("Writing text for the report", [], write, len(prompts) * 3),
    )


def _roles(guard: Guard, dictionary: Dictionary, search: Search) -> dict[int, str]:
    """The features worth showing, each with the reason."""
    scores = dict(zip(search["tested"], search["scores"], strict=True))
    roles = {
        feature: f"Steering it scores {scores[feature]:.2f}"
        for feature in search["repetition_features"][:REPETITION_FEATURES]
    }
    for entry, edit in zip(guard.manifest.edits, guard.edits, strict=True):
        if entry.kind == "sae" and entry.layer == dictionary["edit"].layer:
            gains = edit.gains[Term.FEATURES]
            effects = gains * dictionary["loop_mean"][entry.feature_ids] * edit.decoder.norm(dim=1)
            for unit in effects.argsort()[:DAMPED_FEATURES].tolist():
                if effects[unit] < 0:
                    roles.setdefault(
                        entry.feature_ids[unit], f"Damped in loops, by a gain of {gains[unit]:.2f}"
                    )
    return roles


def _examples(
    model: LanguageModel, prompts: Sequence[Tokens], replies: Replies
) -> list[tuple[str, dict[Mode, str]]]:
    """The first prompts whose plain reply loops, however the guard did on them."""
    looping = [item for item, reply in enumerate(replies["off"]) if ends_in_loop(model.decode(reply))]
    shown = [mode for mode in SHOWN_MODES if mode in replies]
    return [
        (model.decode(prompts[item]), {mode: model.decode(replies[mode][item]) for mode in shown})
        for item in looping[:EXAMPLES]
    ]

"""Adds a second model's loss to a sample of each row's replies."""

from collections.abc import Iterator, Sequence
from itertools import batched

from duc_guard.calibration.measures import BATCH, new_text_losses
from duc_guard.calibration.model import LanguageModel
from duc_guard.evaluation.conditions import Plan
from duc_guard.evaluation.measures import Row
from duc_guard.evaluation.store import Store

ESCAPE_CHARACTERS = 512
COMPARED_ESCAPES = ("on", "backstop", "gated_dry", "deactivate", "random_features")
type Passage = tuple[str, str]  # A context, and the text after it.


def default_second_model(evaluated: str) -> str:
    return (
        "openai-community/gpt2"
        if "smollm2-135m" in evaluated.lower()
        else "HuggingFaceTB/SmolLM2-135M-Instruct"
    )


def add_losses(rows: Sequence[Row], model: LanguageModel, second_name: str, plan: Plan, store: Store) -> None:
    wanted = []
    for row in rows:
        if row.condition.strength and not row.notes:
            continue
        replies = [
            (model.decode(case.prompt), judged) for case, judged in row.replies.items() if not case.task
        ]
        wanted += [
            (judged, "loss", (prompt, judged.text)) for prompt, judged in replies[: plan.fluency_replies]
        ]
        limit = plan.escape_replies if row.condition.name in COMPARED_ESCAPES else plan.fluency_replies
        wanted += [
            (judged, "escape_loss", (prompt + judged.text[:cut], judged.text[cut:][:ESCAPE_CHARACTERS]))
            for prompt, judged in replies
            if (cut := judged.opening) is not None
        ][: min(limit, plan.escape_replies)]

    def work(passages: list[Passage]) -> Iterator[tuple[Passage, float | None]]:
        second = LanguageModel.load(second_name)
        passages = sorted(passages, key=lambda passage: len(passage[1]))  # Little padding.
        for batch in batched(passages, BATCH, strict=False):
            yield from zip(batch, new_text_losses(second, *zip(*batch, strict=True)), strict=True)

    losses = store.fetch(
        "Fluency", [passage for *_, passage in wanted], lambda passage: [second_name, passage], work
    )
    for (judged, measure, _), loss in zip(wanted, losses, strict=True):
        if loss is not None:
            judged.values[measure] = loss

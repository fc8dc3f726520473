"""Runs the papers at a chosen size, and writes the page and the data."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from duc_guard.calibration import charts
from duc_guard.calibration.groundwork import Groundwork
from duc_guard.calibration.model import LanguageModel
from duc_guard.calibration.pages import render
from duc_guard.calibration.prompt_sets import PromptSets
from duc_guard.calibration.recipe import Recipe
from duc_guard.evaluation.papers import claims, figures, published
from duc_guard.evaluation.papers.copying import Copying, Plan, reproduce_copying
from duc_guard.evaluation.papers.metrics import GROUPS
from duc_guard.evaluation.papers.repeat_curse import RepeatCurse, bundled_questions, reproduce_repeat_curse
from duc_guard.evaluation.papers.table_one import RATIOS
from duc_guard.evaluation.papers.threshold import Labelled
from duc_guard.text.prompts import Prompt

PAGE, DATA = "papers.html", "papers.json"


class Size(NamedTuple):
    recipe: dict[str, Any]  # Changes to the paper preset.
    questions: int  # From each set.
    copying: Plan


SIZES = {
    "small": Size({"screened_features": 64}, 10, Plan(11, (16, 32, 64, 128, 256), (2, 3), 12, 240)),
    "large": Size(
        {"prompts": 448, "reply_tokens": 200, "sae_width": 4096, "sae_samples": 1_000_000},
        100,
        Plan(128, (4, 8, 16, 32, 64, 128, 256, 512), (1, 2, 3, 4), 30, 1000),
    ),
}


@dataclass
class Reproduction:
    model: LanguageModel
    recipe: Recipe
    size: Size
    cache: Path
    repeat_curse: RepeatCurse | None = None
    copying: Copying | None = None

    def _groundwork(self) -> Groundwork:
        """Each paper starts afresh from the corpus, so that either one's cache stands without the other."""
        return Groundwork(self.model, self.recipe, PromptSets.choose(self.model, self.recipe), self.cache)

    def run_repeat_curse(
        self, own_questions: Mapping[str, Sequence[Prompt]], corpus: Sequence[str], labelled: Labelled
    ) -> None:
        sets = {**bundled_questions(), **own_questions}
        questions = {name: prompts[: self.size.questions] for name, prompts in sets.items()}
        self.repeat_curse = reproduce_repeat_curse(self._groundwork(), questions, corpus, labelled)

    def run_copying(self) -> None:
        self.copying = reproduce_copying(self._groundwork(), self.size.copying)

    @property
    def compared_with(self) -> str:
        return published.nearest_model(self.model.identity.model_type)

    def claims(self) -> list[claims.Claim]:
        return [
            *(claims.repeat_curse_claims(self.repeat_curse, self.compared_with) if self.repeat_curse else []),
            *(claims.copying_claims(self.copying) if self.copying else []),
        ]

    def save(self, folder: Path) -> None:
        data = {
            "model": self.model.name,
            "recipe": self.recipe.model_dump(mode="json", exclude_none=True),
            "claims": [claim._asdict() for claim in self.claims()],
            "repeat_curse": self.repeat_curse,
            "copying": self.copying,
        }
        page = render(
            "papers.html",
            run=self,
            charts=charts,
            figures=figures,
            groups=GROUPS,
            ratios=RATIOS,
            published_table=published.table_one(self.compared_with),
        )
        (folder / DATA).write_text(json.dumps(data, indent=1) + "\n", encoding="utf-8")
        (folder / PAGE).write_text(page, encoding="utf-8")

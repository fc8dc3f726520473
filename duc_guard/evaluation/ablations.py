"""Guards to compare a guard with: the paper's plain zeroing, and random features trained alike."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from duc_guard.calibration.learners import with_term
from duc_guard.calibration.model import LanguageModel
from duc_guard.calibration.pipeline import Calibration
from duc_guard.calibration.prompt_sets import PromptSets
from duc_guard.calibration.recipe import load_recipe
from duc_guard.errors import UserError
from duc_guard.guard.edit import Edit, Term
from duc_guard.guard.folder import Guard, load_guard, save_guard
from duc_guard.guard.manifest import Mix, Mode
from duc_guard.text.prompts import Prompt


def plain_zeroing(guard: Guard) -> list[Edit]:
    """Edits whose feature term zeroes the guard's repetition features, and does nothing else."""
    edits = []
    for entry, edit in zip(guard.manifest.edits, guard.edits, strict=True):
        units = [unit for unit, name in enumerate(entry.feature_ids) if name in entry.repetition_features]
        if units:
            ones = torch.ones(len(units))
            edits.append(with_term(edit.keep(torch.tensor(units)), Term.FEATURES, -ones, 0 * ones))
    return edits


class _RandomFeatures(Calibration):
    """Fits as many features drawn at random, and skips the stages that `deactivate` does not use."""

    def choose_units(self, saliency: torch.Tensor, required: torch.Tensor, count: int) -> torch.Tensor:
        generator = torch.Generator().manual_seed(self.recipe.seed)
        return torch.randperm(len(saliency), generator=generator)[:count].sort().values

    def fit_steering(self, edits: list[Edit], *_: Any) -> list[Edit]:
        return edits

    def fit_probe(self, *_: Any) -> list[Edit]:
        return []

    def tune(self, *_: Any) -> dict[Mode, Mix]:
        return {}

    def measure(self, *_: Any) -> None:
        pass

    def add_induction(self, *_: Any) -> bool:
        return False


def random_features(
    model_name: str, guard: Guard, own_prompts: Sequence[Prompt], cache: Path, out: Path
) -> list[Edit]:
    """Trained by the guard's recipe, from the stages in calibration's `cache`, and kept under `out`."""
    recipe = load_recipe(None, **guard.manifest.recipe)
    if "deactivate" not in guard.manifest.modes or recipe.preset == "paper":
        raise UserError("random_features needs a guard with trained feature gains")
    folder = out / f"random-features-{guard.digest}"
    if not folder.exists():
        model = LanguageModel.load(model_name)  # In calibration's own precision, which its cache is keyed on.
        save_guard(
            _RandomFeatures(model, recipe, PromptSets.choose(model, recipe, own_prompts), cache).run(), folder
        )
    return load_guard(folder).edits

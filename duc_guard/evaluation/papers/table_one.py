"""The Repeat Curse paper's Table 1: repeat scores as more of the features are activated, or deactivated."""

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache
from itertools import product
from typing import Any, TypedDict

import torch
from torch import Tensor

from duc_guard.calibration.feature_search import REPLY_TOKENS, TEMPERATURE, Search, steering_vectors
from duc_guard.calibration.generation import Guide, Step, generate
from duc_guard.calibration.guides import Steered
from duc_guard.calibration.induction import common_features
from duc_guard.calibration.model import LanguageModel, Tokens
from duc_guard.calibration.recipe import Recipe
from duc_guard.calibration.saes import Dictionary
from duc_guard.calibration.stages import Advance
from duc_guard.guard.edit import Edit
from duc_guard.guard.stream import on_stream

RATIOS = (0.1, 0.2, 0.5, 1.0)
CONDITIONS = ("common", "repetition", "deactivated")
type Questions = Mapping[str, Sequence[Tokens]]


class Row(TypedDict):
    questions: str
    condition: str
    ratio: float
    reply: str


class Zeroed(Guide):
    """Takes the units `chosen[i]` of `edit` out of the stream at reply `i`'s own tokens."""

    def __init__(self, model: LanguageModel, edit: Edit, chosen: Tensor) -> None:
        self._blocks, self._layer, self._chosen = model.blocks, edit.layer, chosen
        self._edit_on = cache(edit.copy_to)
        self._now: Tensor | None = None

    def attached(self) -> AbstractContextManager[Any]:
        return on_stream(self._blocks, self._layer, self._zero)

    def before_forward(self, step: Step) -> None:
        self._now = None if step.first else self._chosen[step.items.cpu(), None]

    def _zero(self, stream: Tensor) -> Tensor | None:
        if self._now is None:
            return None
        edit = self._edit_on(stream.device)
        amounts = edit.activations(stream.float()) * self._now.to(stream.device)
        return (stream - amounts @ edit.decoder).to(stream.dtype)


def planned_rows(questions: Questions, edited: bool) -> list[tuple[str, str, float, Tokens]]:
    cells = list(product(CONDITIONS, RATIOS)) if edited else [("original", 0.0)]
    return [(name, *cell, prompt) for name, own in questions.items() for cell in cells for prompt in own]


def _answer(
    model: LanguageModel,
    plan: Sequence[tuple[str, str, float, Tokens]],
    guides: Sequence[Guide],
    seed: int,
    advance: Advance,
) -> list[Row]:
    prompts = [prompt for *_, prompt in plan]
    replies = generate(
        model, prompts, REPLY_TOKENS, guides, temperature=TEMPERATURE, seed=seed, advance=advance
    )
    return [
        Row(questions=name, condition=condition, ratio=ratio, reply=model.decode(reply))
        for (name, condition, ratio, _), reply in zip(plan, replies, strict=True)
    ]


def original_rows(model: LanguageModel, questions: Questions, seed: int, advance: Advance) -> list[Row]:
    """Four replies to each question, since every cell is compared with these."""
    return _answer(model, planned_rows(questions, edited=False) * len(RATIOS), [], seed, advance)


def edited_rows(
    model: LanguageModel,
    dictionary: Dictionary,
    search: Search,
    questions: Questions,
    recipe: Recipe,
    advance: Advance,
) -> list[Row]:
    """Each reply draws its own features, so that a cell does not hang on one draw."""
    features = torch.tensor(search["repetition_features"])
    plan, generator = planned_rows(questions, edited=True), torch.Generator().manual_seed(recipe.seed)
    vectors = steering_vectors(dictionary, recipe.steering_coefficient)
    added, zeroed = torch.zeros((len(plan), vectors.shape[1])), torch.zeros((len(plan), len(features)))
    for row, (_, condition, ratio, _) in enumerate(plan):
        drawn = torch.randperm(len(features), generator=generator)[: math.ceil(ratio * len(features))]
        if condition == "deactivated":
            zeroed[row, drawn] = 1
        elif condition == "repetition":
            added[row] = vectors[features[drawn]].sum(0)
        else:
            added[row] = vectors[common_features(dictionary, search, len(drawn), generator)].sum(0)
    edit = dictionary["edit"].keep(features)
    guides = [Steered(model, edit.layer, added), Zeroed(model, edit, zeroed)]
    return _answer(model, plan, guides, recipe.seed + edit.layer, advance)

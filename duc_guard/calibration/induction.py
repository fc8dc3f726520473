"""Chooses what `induce` adds: the strongest repetition features, at a strength where common features do little."""

from collections.abc import Sequence
from typing import TypedDict

import torch
from torch import Tensor

from duc_guard.calibration.feature_search import Search, steered_scores, steering_vectors
from duc_guard.calibration.model import LanguageModel, Tokens
from duc_guard.calibration.recipe import Recipe
from duc_guard.calibration.saes import Dictionary

FEATURES = 4
SCALES = (0.125, 0.25, 0.5, 1.0)  # Of λ, since several features are added at once.
REPLIES = 8


class Induction(TypedDict):
    layer: int
    features: list[int]
    offsets: Tensor  # Per feature of the whole SAE.
    coefficient: float
    score: float
    common_score: float


def common_features(dictionary: Dictionary, search: Search, count: int, generator: torch.Generator) -> Tensor:
    """Features drawn at random from the live ones that are not repetition features."""
    chances = (dictionary["maximum"] > 0).float()
    chances[search["repetition_features"]] = 0
    return torch.multinomial(chances + 1e-9, count, generator=generator)


def choose_induction(
    model: LanguageModel,
    dictionaries: Sequence[Dictionary],
    searches: Sequence[Search],
    prompts: Sequence[Tokens],
    recipe: Recipe,
) -> Induction | None:
    generator = torch.Generator().manual_seed(recipe.seed)
    options = []
    for dictionary, search in zip(dictionaries, searches, strict=True):
        if not (features := search["repetition_features"][:FEATURES]):
            continue
        layer = dictionary["edit"].layer
        vectors = steering_vectors(dictionary, recipe.steering_coefficient)
        common = [
            vectors[common_features(dictionary, search, len(features), generator)].sum(0)
            for _ in range(REPLIES)
        ]
        both = torch.stack([*[vectors[features].sum(0)] * REPLIES, *common])
        scaled = torch.cat([scale * both for scale in SCALES])
        batch = [prompts[row % REPLIES % len(prompts)] for row in range(len(scaled))]
        scores = (
            steered_scores(model, layer, scaled, batch, recipe.seed).view(len(SCALES), 2, REPLIES).mean(2)
        )
        for scale, (score, common_score) in zip(SCALES, scores.tolist(), strict=True):
            coefficient = scale * recipe.steering_coefficient
            offsets = torch.zeros_like(dictionary["maximum"])
            offsets[features] = coefficient * dictionary["maximum"][features]
            options.append(
                Induction(
                    layer=layer,
                    features=features,
                    offsets=offsets,
                    coefficient=coefficient,
                    score=score,
                    common_score=common_score,
                )
            )
    return max(options, key=lambda option: option["score"] - 2 * option["common_score"], default=None)

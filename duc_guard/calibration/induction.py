"""Chooses what `induce` adds: the strongest repetition features, as strongly as common ones allow."""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import TypedDict

import torch
from torch import Tensor

from duc_guard.calibration.feature_search import Search, peaks, steered_scores, steering_vectors
from duc_guard.calibration.model import LanguageModel, Tokens
from duc_guard.calibration.recipe import Recipe
from duc_guard.calibration.saes import Dictionary
from duc_guard.calibration.stages import Advance
from duc_guard.text.intervals import mean

FEATURES = 3
SCALES = (0.5, 0.75, 1.0)  # Of λ, since several features are added at once.
REPLIES = 8  # For each option. The one chosen is then measured on twice as many new ones.
COMMON_ALLOWANCE = 0.05  # What common features may add to the score before it counts against an option.


class Induction(TypedDict):
    layer: int
    features: list[int]
    offsets: Tensor  # Per feature of the whole SAE.
    coefficient: float
    scores: dict[str, list[float]]  # [mean, low, high, replies]


def common_features(dictionary: Dictionary, search: Search, count: int, generator: torch.Generator) -> Tensor:
    """Features drawn at random from the live ones that are not repetition features."""
    chances = (dictionary["maximum"] > 0).float()
    chances[search["repetition_features"]] = 0
    return torch.multinomial(chances + 1e-9, count, generator=generator)


def _compare(
    model: LanguageModel,
    dictionary: Dictionary,
    search: Search,
    features: list[int],
    coefficients: Sequence[float],
    prompts: Sequence[Tokens],
    seed: int,
) -> Tensor:
    """Repeat scores, [coefficients, 2, prompts]: with `features`, and with as many common ones."""
    generator = torch.Generator().manual_seed(seed)
    vectors = steering_vectors(dictionary, 1)
    common = [vectors[common_features(dictionary, search, len(features), generator)].sum(0) for _ in prompts]
    both = torch.stack([*[vectors[features].sum(0)] * len(prompts), *common])
    rows = torch.cat([coefficient * both for coefficient in coefficients])
    batch = list(prompts) * (2 * len(coefficients))
    return steered_scores(model, dictionary["edit"].layer, rows, batch, seed).view(len(coefficients), 2, -1)


def choose_induction(
    model: LanguageModel,
    dictionaries: Sequence[Dictionary],
    searches: Sequence[Search],
    kept: Sequence[Tensor],
    prompts: Sequence[Tokens],
    recipe: Recipe,
    advance: Advance,
) -> Induction | None:
    """None if no repetition feature is among the `kept` ones."""
    prompts = list(islice(cycle(prompts), REPLIES))
    coefficients = [scale * recipe.steering_coefficient for scale in SCALES]
    options = []
    for dictionary, search, units in zip(dictionaries, searches, kept, strict=True):
        if features := [feature for feature in search["repetition_features"] if feature in units][:FEATURES]:
            means = _compare(model, dictionary, search, features, coefficients, prompts, recipe.seed).mean(2)
            side_effects = (means[:, 1] - search["unsteered_score"] - COMMON_ALLOWANCE).clamp(min=0)
            merit, best = (means[:, 0] - side_effects).max(0)
            options.append((float(merit), dictionary, search, features, coefficients[best]))
        advance(1)
    if not options:
        return None

    _, dictionary, search, features, coefficient = max(options, key=lambda option: option[0])
    steered, plain = _compare(
        model, dictionary, search, features, [coefficient, 0], prompts * 2, recipe.seed + 1
    )
    scores = {"unsteered": plain.flatten(), "common features": steered[1], "repetition features": steered[0]}
    offsets = torch.zeros_like(dictionary["maximum"])
    offsets[features] = coefficient * peaks(dictionary)[features]
    return Induction(
        layer=dictionary["edit"].layer,
        features=features,
        offsets=offsets,
        coefficient=coefficient,
        scores={name: [round(part, 3) for part in mean(each.tolist())] for name, each in scores.items()},
    )

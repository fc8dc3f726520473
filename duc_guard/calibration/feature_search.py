"""Finds repetition features by the paper's test: steer with one feature, and see whether the reply repeats."""

from collections.abc import Sequence
from typing import TypedDict

import torch
from torch import Tensor

from duc_guard.calibration.generation import generate
from duc_guard.calibration.guides import Steered
from duc_guard.calibration.model import LanguageModel, Tokens
from duc_guard.calibration.recipe import Recipe
from duc_guard.calibration.saes import Dictionary
from duc_guard.calibration.stages import Advance
from duc_guard.text.repeats import repeat_score

REPLY_TOKENS = 50
TEMPERATURE = 1.0
CONTROLS = 16
HOPELESS = 0.5  # A feature whose mean is below this share of ρ gets no more trials.


class Search(TypedDict):
    repetition_features: list[int]  # Strongest first.
    tested: list[int]
    scores: list[float]  # Of `tested`.
    random_direction_scores: list[float]
    unsteered_score: float


def steering_vectors(dictionary: Dictionary, coefficient: float) -> Tensor:
    """λ times each feature's largest activation, along its decoder row."""
    return coefficient * dictionary["maximum"][:, None] * dictionary["edit"].decoder


def screen(dictionary: Dictionary, count: int | None) -> Tensor:
    """The features that loops raise most, against their own largest activation."""
    alive = (dictionary["maximum"] > 0).nonzero()[:, 0]
    lift = (dictionary["loop_mean"] - dictionary["clean_mean"])[alive] / dictionary["maximum"][alive]
    return alive[lift.argsort(descending=True)[:count]]


def steered_scores(
    model: LanguageModel, layer: int, vectors: Tensor, prompts: Sequence[Tokens], seed: int
) -> Tensor:
    """The repeat score of one reply per vector, each in its own row of a batch."""
    guide = Steered(model, layer, vectors)
    replies = generate(model, prompts, REPLY_TOKENS, [guide], temperature=TEMPERATURE, seed=seed)
    return torch.tensor([repeat_score(model.decode(reply)) for reply in replies])


def search(
    model: LanguageModel, dictionary: Dictionary, prompts: Sequence[Tokens], recipe: Recipe, advance: Advance
) -> Search:
    """Each trial has its own prompt and seed. Random directions of the same length and no steering are the controls."""
    tested = screen(dictionary, recipe.screened_features)
    vectors = steering_vectors(dictionary, recipe.steering_coefficient)[tested]
    noise = torch.randn((CONTROLS, vectors.shape[1]), generator=torch.Generator().manual_seed(recipe.seed))
    random_directions = noise / noise.norm(dim=1, keepdim=True) * vectors.norm(dim=1).median()
    vectors = torch.cat([vectors, random_directions, torch.zeros_like(noise[: CONTROLS // 2])])

    totals, trials = torch.zeros(len(vectors)), torch.zeros(len(vectors))
    is_control = torch.arange(len(vectors)) >= len(tested)
    for trial in range(recipe.steering_trials):
        rows = (is_control | (totals >= HOPELESS * recipe.repeat_threshold * trials)).nonzero()[:, 0]
        prompt = prompts[trial % len(prompts)]
        totals[rows] += steered_scores(
            model, dictionary["edit"].layer, vectors[rows], [prompt] * len(rows), recipe.seed + trial
        )
        trials[rows] += 1
        advance(1)

    scores, controls, unsteered = (totals / trials).split([len(tested), CONTROLS, CONTROLS // 2])
    ranking = scores.argsort(descending=True)
    return Search(
        repetition_features=tested[ranking[scores[ranking] >= recipe.repeat_threshold]].tolist(),
        tested=tested.tolist(),
        scores=scores.tolist(),
        random_direction_scores=controls.tolist(),
        unsteered_score=float(unsteered.mean()),
    )

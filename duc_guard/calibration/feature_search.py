"""Finds repetition features by the paper's test: steer with one, and see whether the reply repeats."""

from collections.abc import Sequence
from typing import TypedDict

import torch
from torch import Tensor

from duc_guard.calibration.generation import MAX_BATCH, Guide, Step, generate
from duc_guard.calibration.guides import Steered
from duc_guard.calibration.model import LanguageModel, Tokens
from duc_guard.calibration.recipe import Recipe
from duc_guard.calibration.saes import Dictionary
from duc_guard.calibration.stages import Advance
from duc_guard.errors import UserError
from duc_guard.text.repeats import repeat_score

REPLY_TOKENS = 50
TEMPERATURE = 1.0
CONTROLS = 16
HOPELESS = 0.75  # A feature whose mean is below this share of ρ gets no more trials.
GLANCES = 3
PRIOR_WEIGHT = 0.6  # At 0 the commonest words would always win the screen, and at 1 the rarest.


class Search(TypedDict):
    repetition_features: list[int]  # Strongest first. Features named by the recipe count whatever they score.
    tested: list[int]
    scores: list[float]  # Of `tested`.
    random_direction_scores: list[float]
    unsteered_score: float


def peaks(dictionary: Dictionary) -> Tensor:
    """Each feature's largest activation. One that never fired on the corpus gets the others' median."""
    maximum = dictionary["maximum"]
    return maximum.where(maximum > 0, maximum[maximum > 0].median().nan_to_num())


def steering_vectors(dictionary: Dictionary, coefficient: float) -> Tensor:
    """λ times each feature's largest activation, along its decoder row."""
    return coefficient * peaks(dictionary)[:, None] * dictionary["edit"].decoder


class _Glance(Guide):
    """Sums each row's log-probabilities of words at its one steered token."""

    def __init__(self, model: LanguageModel, rows: int) -> None:
        kinds = model.vocabulary.kinds  # Glued pieces would repeat as one long word, which scores nothing.
        self._words = ((kinds.letter | kinds.number) & ~kinds.glued).nonzero()[:, 0].to(model.device)
        self.totals = torch.zeros((rows, len(self._words)), device=model.device)

    def adjust_(self, step: Step, logits: Tensor) -> None:
        if not step.first:
            self.totals[step.items] += logits.log_softmax(-1)[:, self._words.clamp(max=logits.shape[1] - 1)]


def screen(model: LanguageModel, layer: int, vectors: Tensor, prompts: Sequence[Tokens]) -> Tensor:
    """How hard each vector pushes one same word after unrelated prompts, at a cost of one token a prompt."""
    pushes = []
    for chunk in vectors.split(MAX_BATCH - 1):
        rows = torch.cat([chunk, torch.zeros_like(chunk[:1])])
        glance = _Glance(model, len(rows))
        for prompt in prompts[-GLANCES:]:
            generate(model, [prompt] * len(rows), 2, [Steered(model, layer, rows), glance])
        pushes.append((glance.totals[:-1] - PRIOR_WEIGHT * glance.totals[-1]).amax(1).cpu())
    return torch.cat(pushes)


def candidates(
    model: LanguageModel, dictionary: Dictionary, prompts: Sequence[Tokens], recipe: Recipe
) -> Tensor:
    """The features to steer in full: the recipe's, the screen's best, or all that ever fire."""
    layer, width = dictionary["edit"].layer, len(dictionary["maximum"])
    if recipe.features:
        named = list(dict.fromkeys(recipe.features[layer]))
        if strays := [feature for feature in named if not 0 <= feature < width]:
            raise UserError(f"the SAE of layer {layer} has features 0 to {width - 1}, not {strays[0]}")
        return torch.tensor(named, dtype=torch.long)
    alive = (dictionary["maximum"] > 0).nonzero()[:, 0]
    if len(alive) <= (recipe.screened_features or width):
        return alive
    pushes = screen(model, layer, steering_vectors(dictionary, recipe.steering_coefficient)[alive], prompts)
    return alive[pushes.argsort(descending=True, stable=True)[: recipe.screened_features]]


def steered_scores(
    model: LanguageModel, layer: int, vectors: Tensor, prompts: Sequence[Tokens], seed: int
) -> Tensor:
    """The repeat score of one reply per vector, each in its own row of a batch."""
    guide = Steered(model, layer, vectors)
    replies = generate(model, prompts, REPLY_TOKENS, [guide], temperature=TEMPERATURE, seed=seed)
    return torch.tensor([repeat_score(model.decode(reply)) for reply in replies])


def trial_scores(
    model: LanguageModel,
    layer: int,
    vectors: Tensor,
    prompts: Sequence[Tokens],
    recipe: Recipe,
    advance: Advance,
    controls: int = 0,
) -> Tensor:
    """Mean scores over trials, each with its own prompt and seed. The last `controls` get every trial."""
    totals, trials = torch.zeros(len(vectors)), torch.zeros(len(vectors))
    is_control = torch.arange(len(vectors)) >= len(vectors) - controls
    for trial in range(recipe.steering_trials):
        rows = (is_control | (totals >= HOPELESS * recipe.repeat_threshold * trials)).nonzero()[:, 0]
        prompt = prompts[trial % len(prompts)]
        totals[rows] += steered_scores(model, layer, vectors[rows], [prompt] * len(rows), recipe.seed + trial)
        trials[rows] += 1
        advance(1)
    return totals / trials


def search(
    model: LanguageModel, dictionary: Dictionary, prompts: Sequence[Tokens], recipe: Recipe, advance: Advance
) -> Search:
    """Random directions of the same length, and no steering, are the controls."""
    tested = candidates(model, dictionary, prompts, recipe)
    vectors = steering_vectors(dictionary, recipe.steering_coefficient)[tested]
    noise = torch.randn((CONTROLS, vectors.shape[1]), generator=torch.Generator().manual_seed(recipe.seed))
    random_directions = noise / noise.norm(dim=1, keepdim=True) * vectors.norm(dim=1).median()
    vectors = torch.cat([vectors, random_directions, torch.zeros_like(noise[: CONTROLS // 2])])

    layer = dictionary["edit"].layer
    means = trial_scores(model, layer, vectors, prompts, recipe, advance, len(vectors) - len(tested))
    scores, controls, unsteered = means.split([len(tested), CONTROLS, CONTROLS // 2])
    ranking = scores.argsort(descending=True)
    passed = ranking if recipe.features else ranking[scores[ranking] >= recipe.repeat_threshold]
    return Search(
        repetition_features=tested[passed].tolist(),
        tested=tested.tolist(),
        scores=scores.tolist(),
        random_direction_scores=controls.tolist(),
        unsteered_score=float(unsteered.mean()),
    )

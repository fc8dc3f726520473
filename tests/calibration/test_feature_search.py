import pytest
import torch

from duc_guard.calibration.feature_search import search, steering_vectors
from duc_guard.calibration.induction import choose_induction
from duc_guard.calibration.model import LanguageModel
from duc_guard.calibration.recipe import Recipe
from duc_guard.calibration.saes import as_edit
from tests.support.calibrations import perfect_sae
from tests.support.tiny import WIDTH, WORD_TOKENS, make_network, make_tokenizer, words

PLANTED = [17, 90]
PROMPTS = [words(6, seed) for seed in range(4)]
RECIPE = Recipe(screened_features=6, repeat_threshold=0.9)


@pytest.fixture(scope="module")
def model():
    network = make_network("llama")
    network.get_output_embeddings().weight[WORD_TOKENS.start : WORD_TOKENS.stop] /= 5  # So that it rambles.
    network.get_output_embeddings().weight[[260, 270]] *= 2.5
    return LanguageModel("llama", network, make_tokenizer())


@pytest.fixture(scope="module")
def dictionary(model):
    """Two features promote one word each, and the rest are arbitrary directions."""
    edit = as_edit(perfect_sae(WIDTH, ""), 2)
    rows = model.network.get_output_embeddings().weight[[260, 270]]
    edit.decoder[PLANTED] = rows / rows.norm(dim=1, keepdim=True)
    return {"edit": edit, "maximum": torch.full((2 * WIDTH,), 2.0).index_fill(0, torch.tensor([0]), 0)}


def test_the_screen_finds_planted_features_and_induction_uses_the_kept_one(model, dictionary):
    found = search(model, dictionary, PROMPTS, RECIPE, lambda _: None)
    assert len(found["tested"]) == 6
    assert sorted(found["repetition_features"]) == PLANTED
    assert max(found["unsteered_score"], *found["random_direction_scores"]) < RECIPE.repeat_threshold

    arguments = PROMPTS, RECIPE, lambda _: None
    induction = choose_induction(model, [dictionary], [found], [torch.tensor([3, 90])], *arguments)
    assert induction["offsets"].nonzero()[:, 0].tolist() == [90]
    scores = {name: estimate[0] for name, estimate in induction["scores"].items()}
    assert scores["repetition features"] > max(scores["unsteered"], scores["common features"]) + 0.35
    assert choose_induction(model, [dictionary], [found], [torch.tensor([3])], *arguments) is None


def test_named_features_count_even_if_they_never_fired(model, dictionary):
    recipe = Recipe(features={2: [0, 17, 0]}, steering_trials=1)
    assert search(model, dictionary, PROMPTS, recipe, lambda _: None)["repetition_features"] == [17, 0]
    assert steering_vectors(dictionary, 2)[0].norm() == 4

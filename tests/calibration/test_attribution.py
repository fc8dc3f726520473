import pytest
import torch

from duc_guard.calibration.attribution import attribute, top_layers
from duc_guard.calibration.model import LanguageModel
from tests.support.tiny import make_network, make_tokenizer


@pytest.mark.parametrize("family", ["llama", "gemma2"])
def test_a_block_that_writes_nothing_contributes_nothing(family):
    model = LanguageModel(family, make_network(family), make_tokenizer())
    for projection in (model.blocks[1].self_attn.o_proj, model.blocks[1].mlp.down_proj):
        projection.weight.zero_()
    silent, other = attribute(model)
    assert silent == 0 and other != 0


def test_a_block_that_writes_the_repeating_word_stands_out():
    model = LanguageModel("gpt2", make_network("gpt2"), make_tokenizer())
    before = attribute(model)
    door = model.tokenizer.encode(" door")
    model.blocks[1].mlp.c_proj.bias += 5 * model.network.get_output_embeddings().weight[torch.tensor(door)][0]
    assert attribute(model)[0] > before[0] + 0.3


def test_top_layers():
    contributions = [0, 1, 0, 3, 5, 4, 0, 2]
    assert top_layers(contributions, 2, spread=False) == [5, 6]
    assert top_layers(contributions, 2, spread=True) == [5, 9]
    assert top_layers(contributions, 2, spread=True, among=range(9)) == [5, 8]
    assert top_layers(contributions, 2, spread=False, among={2, 3, 4}) == [2, 4]

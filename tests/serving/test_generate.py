"""The API for transformers, which is also the reference in the tests of vLLM."""

import pytest
import torch

from duc_guard.calibration.generation import generate
from duc_guard.calibration.guides import Guarded
from duc_guard.calibration.model import LanguageModel
from duc_guard.errors import UserError
from tests.support.guards import MIXES
from tests.support.tiny import words


def test_it_equals_what_calibration_measures(tiny):
    model = LanguageModel.load(str(tiny.folder), torch.float32)
    guide = Guarded(model, tiny.guarded.guard.edits, list(MIXES.values()))
    replies = generate(model, [words(10, 2)] * len(MIXES), 80, [guide])
    assert replies == [tiny.reference(words(10, 2), 80, duc_guard=mode)[0] for mode in MIXES]


def test_a_padded_batch_with_several_samples_equals_solo_runs(tiny):
    prompts = [words(10, 2), words(14, 5)]
    inputs = tiny.tokenizer.pad({"input_ids": prompts}, padding_side="left", return_tensors="pt")
    replies = tiny.guarded.generate(
        **inputs, max_new_tokens=80, do_sample=True, top_k=1, num_return_sequences=2
    )
    assert replies[:, 14:].tolist() == [tiny.reference(prompt, 80)[0] for prompt in prompts for _ in range(2)]


def test_the_model_is_plain_again_afterwards(tiny):
    guarded, _ = tiny.reference(words(10, 2), 60)
    plain = tiny.network.generate(torch.tensor([words(10, 2)]), max_new_tokens=60)[0, 10:].tolist()
    assert plain == tiny.reference(words(10, 2), 60, duc_guard="off")[0] != guarded


@pytest.mark.parametrize("arguments", [{"num_beams": 2}, {"use_cache": False}, {"duc_guard": "sideways"}])
def test_what_it_cannot_do_is_named(tiny, arguments):
    with pytest.raises(UserError, match=next(iter(arguments))):
        tiny.guarded.generate(torch.tensor([[1]]), **arguments)

import pytest
import torch
from transformers import AutoModelForCausalLM

from duc_guard.calibration.generation import generate
from duc_guard.calibration.guides import Guarded
from duc_guard.calibration.model import LanguageModel
from duc_guard.errors import UserError
from duc_guard.guard.gate import first_open
from duc_guard.guard.manifest import Mix
from duc_guard.text.loops import ends_in_loop

PROMPTS = ["The cat", "In the spring of that year the town council decided that", "1. Apples\n2. Apples\n3."]


@pytest.fixture(scope="module")
def model():
    return LanguageModel.load("distilbert/distilgpt2", torch.float32)


@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_batch_equals_transformers_own_generation(name):
    model = LanguageModel.load(name, torch.float32)
    plain = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    prompts = [model.tokenizer.encode(prompt) for prompt in PROMPTS]
    # Unequal budgets make rows leave the batch.
    starts = [[], [262] * 5, [262] * 9]
    replies = generate(model, prompts, 12, starts=starts, total=True)
    for prompt, start, reply in zip(prompts, starts, replies, strict=True):
        expected = plain.generate(
            torch.tensor([prompt + start]), max_new_tokens=12 - len(start), do_sample=False
        )
        assert reply == expected[0, len(prompt) :].tolist()


def test_draws_follow_the_seed_and_not_the_batch(model):
    prompt, other = (model.tokenizer.encode(text) for text in PROMPTS[:2])
    shared = generate(model, [prompt] * 3, 10, temperature=1.0, seed=3)
    assert shared[0] != shared[1]
    assert generate(model, [prompt, prompt, other], 10, temperature=1.0, seed=3)[:2] == shared[:2]


def test_the_backstop_ends_a_loop_and_resumes_alike(model):
    prompt = model.tokenizer.encode(PROMPTS[2])
    plain, guarded = generate(model, [prompt] * 2, 80, [Guarded(model, [], [Mix(), Mix(backstop=1)])])
    opened = first_open(model.vocabulary, prompt, plain)
    assert ends_in_loop(model.decode(plain))
    assert not ends_in_loop(model.decode(guarded))
    assert guarded[: opened + 1] == plain[: opened + 1]
    guide = Guarded(model, [], [Mix(backstop=1)])
    assert generate(model, [prompt], 80, [guide], starts=[guarded[: opened + 9]], total=True) == [guarded]


def test_an_unknown_model_gets_one_line(tmp_path):
    with pytest.raises(UserError, match=r"^cannot load the model [^\n]*$"):
        LanguageModel.load(str(tmp_path))

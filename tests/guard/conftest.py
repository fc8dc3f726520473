import pytest
from transformers import AutoTokenizer

from duc_guard.guard.vocabulary import Vocabulary

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Language:
    def __init__(self, name, added=()):
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.tokenizer.add_tokens(list(added))
        self.vocabulary = Vocabulary.of(self.tokenizer)

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def token(self, text):
        (token,) = self.encode(text)
        return token


@pytest.fixture(scope="session")
def chat():
    """One digit per token, and markers for a reasoning block."""
    return Language(CHAT, ["<think>", "</think>"])


@pytest.fixture(scope="session")
def base():
    return Language("openai-community/gpt2")


@pytest.fixture(scope="session")
def chinese():
    """A token for each character, as large vocabularies have."""
    return Language(CHAT, "一二三四五六七八九十、（）：请稍等。")


@pytest.fixture(params=["base", "chat"])
def language(request):
    return request.getfixturevalue(request.param)

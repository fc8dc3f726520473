from importlib.resources import files

import pytest
from transformers import AutoTokenizer, LlamaTokenizer
from transformers.integrations.mistral import convert_tekken_tokenizer

from duc_guard.guard.vocabulary import Vocabulary

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
MISTRAL = files("mistral_common") / "data"  # vLLM depends on this package.


class Language:
    def __init__(self, tokenizer, added=()):
        self.tokenizer = tokenizer
        self.tokenizer.add_tokens(list(added))
        self.vocabulary = Vocabulary.of(self.tokenizer)
        self.is_large = len(tokenizer) > 100_000

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def token(self, text):
        """As it is written after other text, since SentencePiece adds a space at the start."""
        (token,) = self.encode("§" + text)[len(self.encode("§")) :]
        return token


@pytest.fixture(scope="session")
def chat():
    """One digit per token, and markers for a reasoning block."""
    return Language(AutoTokenizer.from_pretrained(CHAT), ["<think>", "</think>"])


@pytest.fixture(scope="session")
def base():
    return Language(AutoTokenizer.from_pretrained("openai-community/gpt2"))


@pytest.fixture(scope="session")
def chinese():
    """A token for each character, as large vocabularies have."""
    return Language(AutoTokenizer.from_pretrained(CHAT), "一二三四五六七八九十、（）：请稍等。第步")


@pytest.fixture(scope="session")
def large():
    """131,000 tokens, which join punctuation to line breaks and to words, as Llama 3's and Qwen's do."""
    return Language(convert_tekken_tokenizer(str(MISTRAL / "tekken_240911.json")))


@pytest.fixture(scope="session")
def pieces(tmp_path_factory):
    """SentencePiece, which spells a line break as a byte."""
    folder = tmp_path_factory.mktemp("pieces")
    (folder / "tokenizer.model").write_bytes((MISTRAL / "tokenizer.model.v1").read_bytes())
    return Language(LlamaTokenizer.from_pretrained(folder))


@pytest.fixture(params=["base", "chat", "large", "pieces"])
def language(request):
    return request.getfixturevalue(request.param)

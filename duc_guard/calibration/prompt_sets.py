"""Splits prompts into those that calibration learns from and those that it is measured on."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from duc_guard.calibration.model import LanguageModel, Tokens
from duc_guard.calibration.recipe import Recipe
from duc_guard.errors import UserError
from duc_guard.text.prompts import Prompt, bundled_prompts

PROMPT_TOKENS = 2048
SHORT_PROMPTS = 8


@dataclass(frozen=True)
class PromptSets:
    training: list[Tokens]
    held_out: list[Tokens]
    short: list[Tokens]  # For steering tests. Always bundled ones.
    private: bool  # Whether the user's own text is among them.

    @classmethod
    def choose(cls, model: LanguageModel, recipe: Recipe, own: Sequence[Prompt] = ()) -> Self:
        """The user's prompts come first, with a fifth held out. Bundled ones make up the numbers."""
        bundled = suitable(model, bundled_prompts("calibration"))
        distinct = list({(prompt.text, repr(prompt.messages)): prompt for prompt in own}.values())
        random.Random(recipe.seed).shuffle(distinct)
        withheld = min(len(distinct) // 5, recipe.held_out_prompts)
        limit = min(PROMPT_TOKENS, model.context_length - recipe.reply_tokens - recipe.tuning_tokens)
        if limit < 16:
            raise UserError(
                f"{model.name} has too short a context for replies of {recipe.reply_tokens} tokens"
            )

        def encode(prompts: Sequence[Prompt]) -> list[Tokens]:
            return [model.encode(prompt)[-limit:] for prompt in prompts]

        spare = bundled[-recipe.held_out_prompts :]
        return cls(
            training=encode([*distinct[withheld:], *bundled[: -len(spare)]][: recipe.prompts]),
            held_out=encode([*distinct[:withheld], *spare][: recipe.held_out_prompts]),
            short=encode([prompt for prompt in bundled if prompt.kind in ("open", "chat")][:SHORT_PROMPTS]),
            private=bool(own),
        )


def suitable(model: LanguageModel, prompts: Sequence[Prompt]) -> list[Prompt]:
    """Mostly requests for a chat model, and mostly text to continue for a base model."""
    return [
        prompt
        for index, prompt in enumerate(prompts)
        if (prompt.kind == "open") != model.is_chat or index % 4 == 0
    ]

"""A causal language model from transformers, set up for fast batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import torch
from jinja2 import TemplateError
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from duc_guard.calibration.cpu import has_fast_bfloat16, speed_up
from duc_guard.calibration.head import centre_head
from duc_guard.errors import UserError
from duc_guard.guard.identity import fingerprint, identify
from duc_guard.guard.manifest import ModelIdentity
from duc_guard.guard.stream import decoder_blocks
from duc_guard.guard.vocabulary import Vocabulary
from duc_guard.text.prompts import Prompt

type Tokens = list[int]


@dataclass(frozen=True)
class LanguageModel:
    name: str
    network: Any
    tokenizer: Any

    @classmethod
    def load(cls, name: str, dtype: torch.dtype | None = None) -> Self:
        """Spread over the GPUs if there are any; in bfloat16 wherever that is fast."""
        logging.disable_progress_bar()
        on_gpu = torch.cuda.is_available()
        dtype = dtype or (torch.bfloat16 if on_gpu or has_fast_bfloat16() else torch.float32)
        try:
            tokenizer = AutoTokenizer.from_pretrained(name)
            network = AutoModelForCausalLM.from_pretrained(
                name,
                dtype=dtype,
                device_map="auto" if on_gpu else None,
                use_safetensors=True,
                use_kernels=False,  # transformers would download compiled code from the hub.
            )
        except (OSError, ValueError) as error:
            raise UserError(f"cannot load the model {name}: {str(error).strip().splitlines()[0]}") from None
        network.requires_grad_(False)
        if on_gpu:
            centre_head(network)
        else:
            speed_up(network)
        return cls(name, network, tokenizer)

    @cached_property
    def identity(self) -> ModelIdentity:
        identity = identify(self.name, self.network.config, self.tokenizer)
        return identity.model_copy(update={"fingerprint": fingerprint(self.blocks[-1], identity.width)})

    @cached_property
    def blocks(self) -> nn.ModuleList:
        return decoder_blocks(self.network, self.network.config.get_text_config().num_hidden_layers)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.of(self.tokenizer)

    @property
    def device(self) -> torch.device:
        return torch.device(self.network.device)

    @property
    def is_chat(self) -> bool:
        return self.tokenizer.chat_template is not None

    @property
    def context_length(self) -> int:
        return int(getattr(self.network.config.get_text_config(), "max_position_embeddings", 4096))

    @cached_property
    def end_tokens(self) -> Tokens:
        listed = self.network.generation_config.eos_token_id
        tokens = [self.tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])]
        return list(dict.fromkeys(token for token in tokens if token is not None))

    def encode(self, prompt: Prompt) -> Tokens:
        """As the server would: through the chat template, except for text that is to be continued."""
        if not self.is_chat or prompt.kind == "open":
            return list(self.tokenizer.encode(prompt.text))
        messages = list(prompt.messages or [{"role": "user", "content": prompt.text}])
        try:
            return list(
                self.tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
            )
        except TemplateError as error:
            raise UserError(f"{self.name} refuses the prompt {prompt.text[:40]!r}: {error}") from None

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True))

    def pad(self, sequences: Sequence[Sequence[int]], left: bool = False) -> tuple[Tensor, Tensor]:
        """Token ids and the mask of real tokens, both [sequences, longest]."""
        rows = [torch.tensor(sequence, dtype=torch.long) for sequence in sequences]
        tokens = nn.utils.rnn.pad_sequence(rows, True, -1, "left" if left else "right").to(self.device)
        return tokens.clamp(min=0), tokens >= 0

    def logits_at(self, tokens: Tensor, chosen: Tensor, **inputs: Any) -> Tensor:
        """Run right-padded `tokens`, and compute only the logits at the `chosen` positions."""

        def select(_head: nn.Module, hidden: tuple[Tensor]) -> Tensor:
            return hidden[0][chosen.to(hidden[0].device)][None]

        with self.network.get_output_embeddings().register_forward_pre_hook(select):
            logits: Tensor = self.network(input_ids=tokens, use_cache=bool(inputs), **inputs).logits
        return logits[0].float()

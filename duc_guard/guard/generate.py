"""Guards transformers' own `generate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from duc_guard.errors import UserError
from duc_guard.guard.backstop import adjust_
from duc_guard.guard.controller import Controller, Decision
from duc_guard.guard.identity import fingerprint, identify
from duc_guard.guard.locate import AUTO, find_guard
from duc_guard.guard.options import Policy, own_options
from duc_guard.guard.stream import StreamEditor, decoder_blocks
from duc_guard.guard.vocabulary import Vocabulary

# With these, a forward pass is no longer one new token for each reply.
_UNSUPPORTED = ("assistant_model", "prompt_lookup_num_tokens", "prefill_chunk_size", "past_key_values")


class GuardedModel:
    """`guard` is a folder or a hub repository; by default, the bundled guard or else the backstop alone."""

    def __init__(self, model: Any, tokenizer: Any, guard: str | Path = AUTO) -> None:
        self._model, self._end_token = model, tokenizer.eos_token_id
        identity = identify(model.name_or_path, model.config, tokenizer)
        self._blocks = decoder_blocks(model, identity.layers)
        identity = identity.model_copy(update={"fingerprint": fingerprint(self._blocks[-1], identity.width)})
        quantised = getattr(model.config, "quantization_config", None) is not None
        self.guard, _ = find_guard(str(guard), identity, quantised=quantised)
        self._vocabulary = Vocabulary.of(tokenizer)

    def generate(self, input_ids: Tensor, **arguments: Any) -> Any:
        """The model's `generate`, with the options `duc_guard` and `duc_strength` besides."""
        options = own_options(arguments)
        arguments = {name: value for name, value in arguments.items() if name not in options}
        modes = self.guard.manifest.modes
        mix = Policy(modes).choose(options).mix(modes)
        if mix is None:
            return self._model.generate(input_ids, **arguments)

        settings = vars(arguments.get("generation_config") or self._model.generation_config) | arguments
        _require_plain_decoding(settings)
        mask = arguments.get("attention_mask", torch.ones_like(input_ids)).bool()
        prompts = [tokens[real].tolist() for tokens, real in zip(input_ids, mask, strict=True)]
        prompts = [prompt for prompt in prompts for _ in range(settings.get("num_return_sequences") or 1)]
        controller = Controller(self._vocabulary, len(prompts))
        for slot, prompt in enumerate(prompts):
            controller.admit(slot, mix, prompt, end_token=self._end_token)

        editor = StreamEditor(self._blocks, self.guard.edits)
        hooks = _Hooks(controller, editor, prompts)
        with (
            editor.attached(),
            self._model.register_forward_pre_hook(hooks.before_forward, with_kwargs=True),
            self._model.register_forward_hook(hooks.after_forward),
        ):
            return self._model.generate(input_ids, **arguments)


def _require_plain_decoding(settings: dict[str, Any]) -> None:
    refused = [name for name in _UNSUPPORTED if settings.get(name) is not None]
    refused += ["num_beams"] * ((settings.get("num_beams") or 1) > 1)
    refused += ["use_cache=False"] * (settings.get("use_cache") is False)
    if refused:
        raise UserError(f"the guard does not work with {refused[0]}")


class _Hooks:
    def __init__(self, controller: Controller, editor: StreamEditor, prompts: Sequence[list[int]]) -> None:
        self._controller, self._editor = controller, editor
        self._slots = torch.arange(len(prompts))
        self._reply_length = 0
        self._decision: Decision | None = None

    def before_forward(self, _model: Any, _args: Any, inputs: dict[str, Any]) -> None:
        if self._reply_length:
            indices = torch.full_like(self._slots, self._reply_length - 1)
            self._decision = self._controller.decide(self._slots, indices, inputs["input_ids"][:, -1])
            self._editor.weights = self._decision.weights[:, None]
        self._reply_length += 1

    def after_forward(self, _model: Any, _args: Any, output: Any) -> None:
        if self._decision and self._decision.verdict.level.any():
            output.logits = output.logits[:, -1:].float()
            adjust_(output.logits[:, 0], self._decision.adjustments)

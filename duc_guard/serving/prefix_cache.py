"""Keeps edited KV blocks apart, and leaves all others shared with unguarded requests.

A prompt is never edited, and the gate reads only tokens. So the scheduler can tell which generated
block is the first with an edited row. From there on the block hashes carry all that decides the edit.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from vllm.v1.core import block_pool, kv_cache_utils
from vllm.v1.engine.core import EngineCore

from duc_guard.guard.gate import Gate, compile_gate, opening
from duc_guard.guard.manifest import Mix
from duc_guard.serving.patching import around
from duc_guard.serving.served import Served, is_guarded, load_served, stamped_choice


class EditedBlocks:
    def __init__(self, served: Served, mix: Mix, prompt: Sequence[int], prompt_length: int) -> None:
        self._served, self._mix = served, mix
        self._prompt, self._prompt_length = prompt, prompt_length
        self._judged, self._first_edited = 0, None if mix.gated else 0

    @cached_property
    def _gate(self) -> Gate:
        gate = Gate(self._served.vocabulary)
        gate.admit(0, self._prompt)
        return gate

    def key(self, tokens: Sequence[int], end: int) -> str | None:
        """What sets apart the block that ends at `end`, or None if no row up to there is edited."""
        rows = end - self._prompt_length
        if self._first_edited is None and rows > self._judged:
            opened = opening(
                self._gate.feed(0, tokens[self._prompt_length + self._judged : end], self._judged)
            )
            self._judged, self._first_edited = rows, None if opened is None else self._judged + opened
        if self._first_edited is None or self._first_edited >= rows:
            return None
        return f"{self._served.guard.digest} {self._mix.terms} {self._mix.gated} {self._prompt_length}"


def install() -> None:
    @around(EngineCore, "_initialize_kv_caches")
    def _(initialise: Any, core: Any, config: Any) -> Any:
        served = load_served(config) if is_guarded(config) else None
        core.duc_served = served if served and served.guard.edits else None
        if core.duc_served:
            compile_gate(core.duc_served.vocabulary)
        return initialise(core, config)

    @around(EngineCore, "preprocess_add_request")
    def _(preprocess: Any, core: Any, *args: Any) -> Any:
        request, wave = preprocess(core, *args)
        mix = core.duc_served and core.duc_served.mix(stamped_choice(request.sampling_params))
        if mix and mix.edits_stream:
            prompt = request.prompt_token_ids or []
            request.duc_blocks = EditedBlocks(core.duc_served, mix, prompt, request.num_prompt_tokens)
        return request, wave

    for module in (kv_cache_utils, block_pool):  # The pool reports the same keys in its events.
        around(module, "generate_block_hash_extra_keys")(_extra_keys)


def _extra_keys(generate: Any, request: Any, start: int, end: int, start_mm_idx: int) -> Any:
    keys, next_mm_idx = generate(request, start, end, start_mm_idx)
    blocks = getattr(request, "duc_blocks", None)
    if blocks and (key := blocks.key(request.all_token_ids, end)):
        keys = (*(keys or ()), ("duc_guard", key))
    return keys, next_mm_idx

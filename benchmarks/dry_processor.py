"""DRY as a vLLM logits processor, as is usual: find the last token's earlier places and extend each."""

import numpy as np
from vllm.v1.sample.logits_processor import LogitsProcessor
from vllm.v1.sample.logits_processor.builtin import process_dict_updates

from duc_guard.evaluation.rivals import DRY_ALLOWED, DRY_BASE, DRY_LONGEST

MULTIPLIER = 0.8


class DryProcessor(LogitsProcessor):
    def __init__(self, vllm_config, device, is_pin_memory):
        self._requests = {}

    def is_argmax_invariant(self):
        return False

    def update_state(self, batch_update):
        process_dict_updates(self._requests, batch_update, lambda _, prompt, reply: (np.array(prompt), reply))

    def apply(self, logits):
        for row, (prompt, reply) in self._requests.items():
            tokens = np.concatenate([prompt, np.array(reply, prompt.dtype)])
            ends = np.flatnonzero(tokens[:-1] == tokens[-1])
            longest = {}
            for length in range(2, DRY_LONGEST + 1):
                ends = ends[ends >= length - 1]
                if not len(ends := ends[tokens[ends - length + 1] == tokens[-min(length, len(tokens))]]):
                    break
                longest |= dict.fromkeys(tokens[ends + 1].tolist(), length)
            for token, length in longest.items():
                logits[row, token] -= MULTIPLIER * DRY_BASE ** (length - DRY_ALLOWED)
        return logits

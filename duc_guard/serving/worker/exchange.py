"""The host memory through which a device hands a step's tokens to the controller, and gets its decisions."""

from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from numba import carray, types
from torch import Tensor

from duc_guard.guard.controller import DECISION, SETTINGS, TERMS, Controller, State, decide_row
from duc_guard.guard.history import HISTORY
from duc_guard.guard.vocabulary import TOKEN
from duc_guard.serving.worker.beside import InTurn

_END = -1  # Follows the last slot of a step, which the callback has no other way to count.


class Exchange:
    """`decisions` has a row for each row of logits, and `weights` one for each token of the step."""

    def __init__(self, controller: Controller, most_rows: int, most_tokens: int, pinned: bool) -> None:
        state, most_rows = controller.state, min(most_rows, most_tokens)
        self.prompt_lengths = np.zeros(len(state.settings), np.int64)
        self.weights = torch.zeros((most_tokens, TERMS), pin_memory=pinned)
        memory = torch.zeros(most_rows * DECISION.itemsize, dtype=torch.uint8, pin_memory=pinned)
        self.decisions = memory.numpy().view(DECISION)
        inputs = torch.full((4, most_tokens), _END, pin_memory=pinned)
        self._inputs = inputs.unbind()
        self._sizes = np.array([len(state.table), len(state.settings), most_rows, most_tokens])
        own = (self.prompt_lengths, inputs.numpy(), self.decisions, self.weights.numpy())
        self._addresses = np.array([array.ctypes.data for array in (self._sizes, *state, *own)], np.uintp)
        self._callback = callback().ctypes

    def decide(self, side: InTurn, slots: Tensor, rows: Tensor, positions: Tensor, tokens: Tensor) -> None:
        """Queues the decisions on `rows` of a step, which belong to `slots`."""
        for buffer, values in zip(self._inputs, (slots, rows, positions, tokens), strict=True):
            buffer[: values.shape[0]].copy_(values, non_blocking=True)
        side.call(self._callback, self._addresses.ctypes.data)


@cache
def callback() -> Any:
    return numba.cfunc(types.void(types.CPointer(types.voidptr)), error_model="numpy")(_decide_step)


def _decide_step(addresses: Any) -> None:
    vocabulary, slot_count, most_rows, most_tokens = carray(addresses[0], 4, np.int64)
    state = State(
        carray(addresses[1], vocabulary, TOKEN),
        carray(addresses[2], slot_count, HISTORY),
        carray(addresses[3], slot_count, SETTINGS),
    )
    prompt_lengths = carray(addresses[4], slot_count, np.int64)
    inputs = carray(addresses[5], (4, most_tokens), np.int64)
    slots, rows, positions, tokens = inputs[0], inputs[1], inputs[2], inputs[3]
    decisions = carray(addresses[6], most_rows, DECISION)
    weights = carray(addresses[7], (most_tokens, TERMS), np.float32)

    written = 0
    for place in range(most_rows):
        slot, row = slots[place], rows[place]
        if slot == _END:
            break
        decide_row(state, slot, positions[row] - prompt_lengths[slot], tokens[row], decisions[place])
        for other in range(min(written, row), row + 1):  # The rows between are a prompt's.
            for term in range(TERMS):
                weights[other, term] = decisions[place].weights[term] if other == row else 0
        slots[place], written = _END, max(written, row + 1)

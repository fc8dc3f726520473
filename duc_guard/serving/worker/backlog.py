"""Puts off judging rows whose gates are certain to be shut, so that one call judges many steps.

For a CPU, where the gate's cost is that of its calls, and where reading a verdict stalls nothing.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from duc_guard.guard.controller import Decision
from duc_guard.guard.gate import LONGEST_CALM

_FOREVER = 2**62


class Backlog:
    def __init__(self, slots: int, judge: Callable[[Tensor, Tensor, Tensor, int], Decision]) -> None:
        self._judge = judge
        self._calm_until = np.full(slots + 1, _FOREVER)  # The last index of each reply that needs no verdict.
        self._rows: list[NDArray[np.int64]] = []
        self._reach = 0

    def admit(self, slot: int, guarded: bool, starts_calm: bool) -> None:
        """Call this before the slot is overwritten."""
        self.clear()
        self._calm_until[slot] = _FOREVER if not guarded else LONGEST_CALM - 1 if starts_calm else -1

    def defer(self, rows: NDArray[np.int64], reach: int) -> bool:
        """Take `rows`, which are slots, indices and tokens with no drafts among them, if all can wait."""
        if (rows[1] > self._calm_until[rows[0]]).any():
            return False
        self._rows.append(rows)
        self._reach = max(self._reach, reach)
        return True

    def clear(self) -> None:
        if self._rows:
            slots, indices, tokens = torch.from_numpy(np.concatenate(self._rows, 1))
            self._judge(slots, indices, tokens, self._reach)
            self._rows, self._reach = [], 0

    def note(self, decision: Decision, indices: Tensor) -> None:
        """Learn from the verdicts on rows with no drafts among them. A row that is edited cannot be calm."""
        calm = decision.verdict.calm * ~decision.weights.any(1)
        self._calm_until[decision.rows.slots.numpy()] = (indices + calm).numpy()

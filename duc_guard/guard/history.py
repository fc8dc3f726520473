"""Per-token values of many replies, in fixed buffers that are read and written in batches."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

REACH = 2112  # How far back a row can read: the longest period, and a little more.
CHUNK = 128  # The most rows of one reply in one call.
_SIZE = REACH + CHUNK


class Rows(NamedTuple):
    """Where a batch's rows lie in every `History`."""

    slots: Tensor
    cells: Tensor  # [2, rows]: each value is stored twice, so that every window is contiguous.

    @classmethod
    def at(cls, slots: Tensor, indices: Tensor) -> Self:
        first = slots * (2 * _SIZE) + (-indices) % _SIZE
        return cls(slots, torch.stack([first, first + _SIZE]))


class History:
    """A ring per slot, newest first. A rejected draft token is simply overwritten."""

    def __init__(self, slots: int, before_start: int, dtype: torch.dtype, device: torch.device) -> None:
        self._before_start = before_start
        self._cells = torch.full((slots * 2 * _SIZE,), before_start, dtype=dtype, device=device)

    def clear(self, slot: int, before_start: int | None = None) -> None:
        self._cells.view(-1, 2 * _SIZE)[slot].fill_(
            self._before_start if before_start is None else before_start
        )

    def push(self, rows: Rows, values: Tensor, count: int) -> Tensor:
        """Store one value per row, and return `recent(rows, count)`."""
        self._cells.index_put_((rows.cells,), values.to(self._cells.dtype))
        return self.recent(rows, count)

    def recent(self, rows: Rows, count: int, skip: Tensor | None = None) -> Tensor:
        """[rows, count]: column `age` holds the value from `skip + age` tokens before the row."""
        first = rows.cells[0] if skip is None else rows.cells[0] + skip
        if torch.compiler.is_compiling():  # The compiler fuses a gather, but would copy a strided view.
            return self._cells[first[:, None] + torch.arange(count, device=self._cells.device)]
        return self._cells.unfold(0, count, 1).index_select(0, first)


class Histories:
    """Histories that start afresh together."""

    def __init__(self, slots: int, device: torch.device) -> None:
        self._slots, self.device = slots, device
        self._all: list[History] = []

    def add(self, before_start: int, dtype: torch.dtype) -> History:
        self._all.append(History(self._slots, before_start, dtype, self.device))
        return self._all[-1]

    def clear(self, slot: int) -> None:
        for history in self._all:
            history.clear(slot)


def age_of_latest(flags: Tensor) -> Tensor:
    """The first true column of each row, or the number of columns."""
    count = flags.shape[1]
    countdown = torch.arange(count, 0, -1, dtype=torch.int16, device=flags.device)
    return count - (flags * countdown).amax(1).long()

"""`backstop.adjust_` as a Triton kernel, which returns at once from rows whose gates are shut."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from duc_guard.guard.native import Records

TILE = 4096  # Holds the most tokens that an adjustment can list.


class LogitsKernel:
    """Reads `adjustments` where they lie, in pinned memory, since only open rows have any to fetch."""

    def __init__(self, adjustments: Records, device: torch.device) -> None:
        self._fields = [
            torch.from_numpy(adjustments[name]) for name in ("scale", "count", "tokens", "losses")
        ]
        self._in_order = torch.arange(len(adjustments), device=device)
        self._compiled = False

    def adjust_(self, logits: Tensor, chosen: Tensor | None = None) -> None:
        """Each row of `logits` takes the adjustment that `chosen` names, or by default its own."""
        self._launch(len(logits), logits, self._in_order if chosen is None else chosen)

    def compile_for(self, logits: Tensor) -> None:
        """So that vLLM's warm-up waits for the compiler, and no request does."""
        if not self._compiled:
            self._launch(0, logits, self._in_order)
            self._compiled = True

    def _launch(self, rows: int, logits: Tensor, chosen: Tensor) -> None:
        strides = logits.stride(0), self._fields[0].stride(0)
        _adjust[rows,](logits, chosen, *self._fields, *strides, logits.shape[1], TILE, num_warps=8)


@triton.jit  # type: ignore[untyped-decorator]
def _adjust(
    logits: tl.tensor,
    chosen: tl.tensor,
    scales: tl.tensor,
    counts: tl.tensor,
    tokens: tl.tensor,
    losses: tl.tensor,
    logits_stride: int,
    stride: int,
    width: tl.constexpr,
    tile: tl.constexpr,
) -> None:
    start = tl.load(chosen + tl.program_id(0)) * stride
    scale = tl.load(scales + start)
    if scale != 1:
        row, places = logits + tl.program_id(0).to(tl.int64) * logits_stride, tl.arange(0, tile)
        listed = places < tl.load(counts + start)
        token = tl.load(tokens + start + places, listed, width)
        loss = tl.load(losses + start + places, listed, 0.0)
        tl.store(row + token, tl.load(row + token, token < width) - loss, token < width)
        tl.debug_barrier()
        for first in range(0, width, tile):
            real = first + places < width
            tl.store(row + first + places, tl.load(row + first + places, real) * scale, real)

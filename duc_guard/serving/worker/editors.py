"""Applies the edit inside vLLM's forward pass, with per-token weights that are set before each step.

vLLM traces a model once and drops the guards, so a hook may depend on nothing but tensors' contents.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from vllm.model_executor.models.utils import PPMissingLayer

from duc_guard.guard.edit import Edit, Term, merge
from duc_guard.serving.worker.beside import side_stream
from duc_guard.serving.worker.layouts import Output, is_summed, parts


class Editor:
    """`weights` has a row for each token of the step."""

    def __init__(self, max_tokens: int, device: torch.device) -> None:
        self.weights = torch.zeros((max_tokens, len(Term)), device=device)
        self._written = False

    def attach(self, blocks: nn.ModuleList, edits: Sequence[Edit], dtype: torch.dtype) -> None:
        for layer in sorted({edit.layer for edit in edits}):
            block = blocks[layer - 1]
            if not isinstance(block, PPMissingLayer):
                own = [edit.copy_to(self.weights.device, dtype) for edit in edits if edit.layer == layer]
                block.duc_guard = self._site(own, is_summed(block, dtype))
                block.register_forward_hook(_visit_site)

    def _site(self, edits: list[Edit], summed: bool) -> nn.Module:
        raise NotImplementedError

    def begin(self, weights: Tensor) -> None:
        """Takes a step's weights from the host, in the order of the current stream."""
        self.weights[: len(weights)].copy_(weights, non_blocking=True)
        self._written = True

    def write(self, rows: Tensor, weights: Tensor) -> None:
        self.weights[rows] = weights

    def ready(self) -> None:
        """The weights are queued, and the model is about to start."""

    def clear(self) -> None:
        if self._written:
            self.weights.zero_()
            self._written = False


def _visit_site(block: Any, _inputs: Any, output: Output) -> Any:
    return block.duc_guard(output)


class _Buffered(Edit, nn.Module):
    """An edit for a graph: the compiler knows that buffers stay in place. They are slower to look up."""

    def __init__(self, edit: Edit) -> None:
        nn.Module.__init__(self)
        buffers = {
            name: nn.Buffer(part.contiguous(), persistent=False) for name, part in edit.tensors().items()
        }
        Edit.__init__(self, edit.layer, edit.normalisation, edit.top_k, **buffers)


def _change(edits: Sequence[Edit] | nn.ModuleList, stream: Tensor, weights: Tensor) -> Tensor:
    first, *others = (edit(stream, weights) for edit in edits)
    change: Tensor = sum(others, first)
    return change


class TracedEditor(Editor):
    """Edits every row, most of them by zero: for CUDA graphs, where an SAE is not plain."""

    def _site(self, edits: list[Edit], summed: bool) -> nn.Module:
        return _TracedSite(merge(edits), self.weights, summed)

    def ready(self) -> None:
        side_stream(self.weights.device).join()


class _TracedSite(nn.Module):
    weights: Tensor

    def __init__(self, edits: list[Edit], weights: Tensor, summed: bool) -> None:
        super().__init__()
        self.edits, self.summed = nn.ModuleList(map(_Buffered, edits)), summed
        self.register_buffer("weights", weights, persistent=False)

    def forward(self, output: Output) -> Output:
        hidden, residual = parts(output, self.summed)
        stream = hidden if residual is None else hidden + residual
        hidden = hidden + _change(self.edits, stream, self.weights[: stream.shape[-2]].to(stream.dtype))
        return hidden if isinstance(output, Tensor) else (hidden, *output[1:])


class KernelEditor(Editor):
    """Edits only the rows whose gate is open, with no look from the host. Every edit must be plain."""

    _has_site = False

    def _site(self, edits: list[Edit], summed: bool) -> nn.Module:
        (edit,) = merge(edits)
        first, self._has_site = not self._has_site, True
        return _KernelSite(edit, self.weights, summed, first)


class _KernelSite(nn.Module):
    weights: Tensor

    def __init__(self, edit: Edit, weights: Tensor, summed: bool, first: bool) -> None:
        super().__init__()
        self.edit, self.summed, self.first = _Buffered(edit), summed, first
        self.register_buffer("weights", weights, persistent=False)

    def forward(self, output: Output) -> Output:
        hidden, residual = parts(output, self.summed)
        # Given `residual` itself, the compiler would build other kernels for the norms than plain vLLM's.
        stream = None if residual is None else hidden + residual
        tensors = list(self.edit.tensors().values())
        torch.ops.duc_guard.edit_when_judged(hidden, stream, self.weights, tensors, self.first)
        return output


def _edit_when_judged(
    hidden: Tensor, stream: Tensor | None, weights: Tensor, edit: list[Tensor], wait: bool
) -> None:
    from duc_guard.serving.worker.kernels import add_edit_  # A CPU build need not have Triton.

    if wait:
        side_stream(weights.device).join()
    add_edit_(hidden, hidden if stream is None else stream, weights, edit)


class _OpenRows(NamedTuple):
    rows: Tensor
    weights: Tensor
    terms: frozenset[int]


class SparseEditor(Editor):
    """Edits only the rows whose gate is open, through an operator that the compiler cannot see into."""

    writer: ClassVar[SparseEditor | None] = None  # The editor with weights for the step that is running.
    _open: _OpenRows

    def __init__(self, max_tokens: int, device: torch.device) -> None:
        super().__init__(max_tokens, device)
        self._edits: dict[int, list[Edit]] = {}
        self._edits_for = cache(self._merge_for)
        self._dtype = self.weights.dtype

    def _site(self, edits: list[Edit], summed: bool) -> nn.Module:
        self._edits[edits[0].layer], self._dtype = edits, edits[0].decoder.dtype
        return _SparseSite(edits[0].layer, summed)

    def begin(self, weights: Tensor) -> None:
        self.weights = weights  # No graph holds their address, so they need no copy.

    def ready(self) -> None:
        weights = self.weights.numpy()
        SparseEditor.writer = self if np.count_nonzero(weights) else None
        if SparseEditor.writer:
            rows = np.flatnonzero(weights.any(1))
            self._open = _OpenRows(
                torch.from_numpy(rows),
                torch.from_numpy(weights[rows]).to(self._dtype),
                frozenset(np.flatnonzero(weights.any(0)).tolist()),
            )

    def clear(self) -> None:
        SparseEditor.writer = None

    def edit_(self, hidden: Tensor, residual: Tensor | None, layer: int) -> None:
        rows, weights, terms = self._open
        if not (edits := self._edits_for(layer, terms)):
            return
        if rows.shape[0] == hidden.shape[-2]:
            hidden += _change(edits, hidden if residual is None else hidden + residual, weights)
            return
        stream = hidden.index_select(-2, rows)
        if residual is not None:
            stream += residual.index_select(-2, rows)
        hidden.index_add_(-2, rows, _change(edits, stream, weights))

    def _merge_for(self, layer: int, terms: frozenset[int]) -> list[Edit]:
        """Most of a guard's units are the probe's, which no other mode needs."""
        return merge([edit for edit in self._edits[layer] if terms & edit.terms])


class _SparseSite(nn.Module):
    def __init__(self, layer: int, summed: bool) -> None:
        super().__init__()
        self.layer, self.summed = layer, summed

    def forward(self, output: Output) -> Output:
        torch.ops.duc_guard.edit_open_rows(*parts(output, self.summed), self.layer)
        return output


def _edit_open_rows(hidden: Tensor, residual: Tensor | None, layer: int) -> None:
    if SparseEditor.writer:
        SparseEditor.writer.edit_(hidden, residual, layer)


_library = torch.library.Library("duc_guard", "DEF")
_library.define("edit_open_rows(Tensor(a!) hidden, Tensor? residual, int layer) -> ()")
_library.impl("edit_open_rows", _edit_open_rows, "CPU")
_library.impl("edit_open_rows", lambda *_: None, "Meta")
_library.define(
    "edit_when_judged(Tensor(a!) hidden, Tensor? stream, Tensor weights, Tensor[] edit, bool wait) -> ()"
)
_library.impl("edit_when_judged", _edit_when_judged, "CompositeExplicitAutograd")
_library.impl("edit_when_judged", lambda *_: None, "Meta")

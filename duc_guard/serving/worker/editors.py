"""Applies the edit inside vLLM's forward pass, with per-token weights that are set before each step.

vLLM traces a model once and drops the guards, so a hook may depend on nothing but tensors' contents.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from vllm.model_executor.models.utils import PPMissingLayer

from duc_guard.guard.edit import Edit, Term, merge
from duc_guard.serving.worker.beside import side_stream
from duc_guard.serving.worker.layouts import Output, is_summed, parts


class Editor:
    """`weights` has a row for each token of the step. It is all zero after `clear`."""

    reads_are_free: ClassVar[bool] = False
    awaits_weights: ClassVar[bool] = False  # Its sites wait for the side stream, so the model need not.

    def __init__(self, max_tokens: int, device: torch.device) -> None:
        self.weights = torch.zeros((max_tokens, len(Term)), device=device)
        self._written = False

    def attach(self, blocks: nn.ModuleList, edits: Sequence[Edit], dtype: torch.dtype) -> None:
        for layer, merged in merge(edits).items():
            block = blocks[layer - 1]
            if not isinstance(block, PPMissingLayer):
                block.duc_guard = self._site(layer, merged, is_summed(block, dtype), dtype)
                block.register_forward_hook(_visit_site)

    def _site(self, layer: int, edits: list[Edit], summed: bool, dtype: torch.dtype) -> nn.Module:
        raise NotImplementedError

    def write(self, rows: Tensor, weights: Tensor) -> None:
        self.weights[rows] = weights
        self._written = True

    def clear(self) -> None:
        if self._written:
            self.weights.zero_()
            self._written = False


def _visit_site(block: Any, _inputs: Any, output: Output) -> Any:
    return block.duc_guard(output)


def _change(edits: Sequence[Edit] | nn.ModuleList, stream: Tensor, weights: Tensor) -> Tensor:
    first, *others = (edit(stream, weights) for edit in edits)
    change: Tensor = sum(others, first)
    return change


class TracedEditor(Editor):
    """Edits every row, most of them by zero: for CUDA graphs, where an SAE is not plain."""

    def _site(self, layer: int, edits: list[Edit], summed: bool, dtype: torch.dtype) -> nn.Module:
        return _TracedSite([edit.copy_to(self.weights.device, dtype) for edit in edits], self.weights, summed)


class _TracedSite(nn.Module):
    weights: Tensor

    def __init__(self, edits: list[Edit], weights: Tensor, summed: bool) -> None:
        super().__init__()
        self.edits, self.summed = nn.ModuleList(edits), summed
        self.register_buffer("weights", weights, persistent=False)

    def forward(self, output: Output) -> Output:
        hidden, residual = parts(output, self.summed)
        stream = hidden if residual is None else hidden + residual
        hidden = hidden + _change(self.edits, stream, self.weights[: stream.shape[-2]].to(stream.dtype))
        return hidden if isinstance(output, Tensor) else (hidden, *output[1:])


class KernelEditor(Editor):
    """Edits only the rows whose gate is open, with no look from the host. Every edit must be plain."""

    awaits_weights = True

    def _site(self, layer: int, edits: list[Edit], summed: bool, dtype: torch.dtype) -> nn.Module:
        (edit,) = edits
        return _KernelSite(edit.copy_to(self.weights.device, dtype), self.weights, summed)


class _KernelSite(nn.Module):
    weights: Tensor

    def __init__(self, edit: Edit, weights: Tensor, summed: bool) -> None:
        super().__init__()
        self.edit = edit.with_tensors(**{name: part.contiguous() for name, part in edit.tensors().items()})
        self.summed = summed
        self.register_buffer("weights", weights, persistent=False)

    def forward(self, output: Output) -> Output:
        tensors = list(self.edit.tensors().values())
        torch.ops.duc_guard.edit_when_judged(*parts(output, self.summed), self.weights, tensors)
        return output


def _edit_when_judged(hidden: Tensor, residual: Tensor | None, weights: Tensor, edit: list[Tensor]) -> None:
    from duc_guard.serving.worker.kernels import add_edit_  # A CPU build need not have Triton.

    side_stream(weights.device).join()
    add_edit_(hidden, residual, weights, edit)


class SparseEditor(Editor):
    """Edits only the rows whose gate is open, through an operator that the compiler cannot see into."""

    reads_are_free = True
    writer: ClassVar[SparseEditor | None] = None  # The editor with weights for the step that is running.

    def __init__(self, max_tokens: int, device: torch.device) -> None:
        super().__init__(max_tokens, device)
        self._edits: dict[int, list[Edit]] = {}

    def _site(self, layer: int, edits: list[Edit], summed: bool, dtype: torch.dtype) -> nn.Module:
        self._edits[layer] = [edit.copy_to(self.weights.device, dtype) for edit in edits]
        return _SparseSite(layer, summed)

    def write(self, rows: Tensor, weights: Tensor) -> None:
        if weights.any():
            super().write(rows, weights)
            SparseEditor.writer = self

    def clear(self) -> None:
        super().clear()
        SparseEditor.writer = None

    def edit_(self, hidden: Tensor, residual: Tensor | None, layer: int) -> None:
        rows = self.weights[: hidden.shape[-2]].any(1).nonzero()[:, 0]
        stream = hidden.index_select(-2, rows)
        if residual is not None:
            stream += residual.index_select(-2, rows)
        hidden.index_add_(-2, rows, _change(self._edits[layer], stream, self.weights[rows].to(hidden.dtype)))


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
_library.impl("edit_open_rows", lambda hidden, residual, layer: None, "Meta")
_library.define("edit_when_judged(Tensor(a!) hidden, Tensor? residual, Tensor weights, Tensor[] edit) -> ()")
_library.impl("edit_when_judged", _edit_when_judged, "CompositeExplicitAutograd")
_library.impl("edit_when_judged", lambda hidden, residual, weights, edit: None, "Meta")

"""Finds a model's decoder blocks, and edits the residual stream between them in transformers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from duc_guard.errors import UserError
from duc_guard.guard.edit import Edit

_NOT_TEXT = ("vision", "visual", "audio", "encoder")


def decoder_blocks(model: nn.Module, count: int) -> nn.ModuleList:
    for name, module in model.named_modules():
        if (
            isinstance(module, nn.ModuleList)
            and len(module) == count
            and not any(n in name for n in _NOT_TEXT)
        ):
            return module
    raise UserError(f"cannot find the {count} decoder blocks of {type(model).__name__}")


@contextmanager
def on_stream(blocks: nn.ModuleList, layer: int, visit: Callable[[Tensor], Tensor | None]) -> Iterator[None]:
    """Call `visit` on the stream that enters block `layer` (from 1), and use its result if there is one."""

    def hook(_block: nn.Module, _inputs: Any, output: Any) -> Any:
        paired = isinstance(output, tuple)
        stream = visit(output[0] if paired else output)
        return (stream, *output[1:]) if paired and stream is not None else stream

    with blocks[layer - 1].register_forward_hook(hook):
        yield


class StreamEditor:
    """Applies edits with the `weights`, [batch, tokens, terms], that are set before each forward pass."""

    def __init__(self, blocks: nn.ModuleList, edits: Sequence[Edit]) -> None:
        self._blocks, self._edits = blocks, edits
        self.weights: Tensor | None = None

    @contextmanager
    def attached(self) -> Iterator[None]:
        with ExitStack() as hooks:
            for layer in {edit.layer for edit in self._edits}:
                hooks.enter_context(on_stream(self._blocks, layer, self._editor(layer)))
            yield

    def _editor(self, layer: int) -> Callable[[Tensor], Tensor | None]:
        @cache
        def edits_on(device: torch.device) -> list[Edit]:
            return [edit.copy_to(device) for edit in self._edits if edit.layer == layer]

        def visit(stream: Tensor) -> Tensor | None:
            if self.weights is None:
                return None
            weights = self.weights.to(stream.device)
            rows = weights.any(-1).nonzero(as_tuple=True)
            chosen = stream[rows]
            change = sum(
                edit(chosen.to(edit.decoder.dtype), weights[rows].to(edit.decoder.dtype))
                for edit in edits_on(stream.device)
            )
            return stream.index_put(rows, (chosen + change).to(stream.dtype))

        return visit

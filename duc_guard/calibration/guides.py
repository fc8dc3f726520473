"""Guides for `generate`: a guard's own code, and the paper's steering."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor

from duc_guard.calibration.generation import Guide, Step
from duc_guard.calibration.model import LanguageModel
from duc_guard.guard.backstop import adjust_
from duc_guard.guard.controller import Controller, Decision
from duc_guard.guard.edit import Edit, Term
from duc_guard.guard.manifest import Mix
from duc_guard.guard.stream import StreamEditor, on_stream


class Guarded(Guide):
    """Guards reply `i` with `mixes[i]`, as the server would."""

    decision: Decision

    def __init__(self, model: LanguageModel, edits: Sequence[Edit], mixes: Sequence[Mix]) -> None:
        self._end_token = next(iter(model.end_tokens), None)
        self._mixes = mixes
        self._controller = Controller(model.vocabulary, len(mixes))
        self._editor = StreamEditor(
            model.blocks, [edit.copy_to(model.device, model.network.dtype) for edit in edits]
        )

    def attached(self) -> AbstractContextManager[Any]:
        return self._editor.attached()

    def before_forward(self, step: Step) -> None:
        rows, length = step.tokens.shape
        weights = torch.zeros((rows, length if step.first else 1, len(Term)))
        if step.first:
            for row, (item, begun) in enumerate(
                zip(step.items.tolist(), step.reply_lengths.tolist(), strict=True)
            ):
                tokens = step.tokens[row, step.mask[row]].tolist()
                prompt, start = tokens[: len(tokens) - begun], tokens[len(tokens) - begun :]
                judged = self._controller.admit(item, self._mixes[item], prompt, start[:-1], self._end_token)
                weights[row, length - 1 - len(judged) : -1] = judged
        self.decision = self._controller.decide(step.items, step.reply_lengths - 1, step.tokens[:, -1])
        weights[:, -1] = self.decision.weights
        self._editor.weights = weights if weights.any() else None

    def adjust_(self, step: Step, logits: Tensor) -> None:
        adjust_(logits, self.decision.adjustments)

    def levels(self, step: Step) -> Tensor:
        """Of the gates, for each row of the step."""
        return torch.tensor(self.decision.verdict.level, device=step.items.device)


class Steered(Guide):
    """Adds `vectors[i]` to reply `i`'s stream at `layer`, at its own tokens only."""

    def __init__(self, model: LanguageModel, layer: int, vectors: Tensor) -> None:
        self._blocks, self._layer = model.blocks, layer
        self._vectors = vectors
        self._added: Tensor | None = None

    def attached(self) -> AbstractContextManager[Any]:
        return on_stream(self._blocks, self._layer, self._steer)

    def before_forward(self, step: Step) -> None:
        self._added = None if step.first else self._vectors[step.items.to(self._vectors.device), None]

    def _steer(self, stream: Tensor) -> Tensor | None:
        return None if self._added is None else stream + self._added.to(stream)

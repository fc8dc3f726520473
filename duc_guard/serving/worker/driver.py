"""Runs the controller over the steps of a vLLM engine, whichever runner makes them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from duc_guard.guard.backstop import adjust_
from duc_guard.guard.controller import Controller
from duc_guard.guard.gate import compile_gate
from duc_guard.serving.served import Served, stamped_choice
from duc_guard.serving.worker.beside import side_stream
from duc_guard.serving.worker.editors import Editor
from duc_guard.serving.worker.exchange import Exchange

_UNGUARDED = 2**40  # As a prompt length: no position reaches the reply.


class Step(NamedTuple):
    """One forward pass. Arrays are on the host, and tensors on the device."""

    slots: NDArray[Any]  # Per request.
    starts: NDArray[Any]  # The first position; exact in prefill, and otherwise an upper bound.
    counts: NDArray[Any]  # The number of tokens; an upper bound likewise.
    first_rows: Tensor
    positions: Tensor  # Per token.
    tokens: Tensor
    logits_rows: Tensor  # Per row of logits.
    logits_slots: Tensor


class Driver:
    def __init__(self, served: Served, editor: Editor, slots: int, drafts: int = 0) -> None:
        self.slots, self._device = slots, editor.weights.device
        self._served, self._editor = served, editor
        compile_gate(served.vocabulary)
        self._controller = Controller(served.vocabulary, slots)
        on_gpu = self._device.type != "cpu"
        self._exchange = Exchange(self._controller, slots * (1 + drafts), len(editor.weights), pinned=on_gpu)
        self._adjustments = self._exchange.decisions["adjustment"]
        self._exchange.prompt_lengths.fill(_UNGUARDED)
        self._recomputed: dict[int, Tensor] = {}  # Weights of the rows that a resumed reply has behind it.
        self._side = side_stream(self._device)
        self._step: Step | None = None  # If it is being judged.
        self._kernel = None
        if on_gpu:  # A CPU build need not have Triton.
            from duc_guard.serving.worker.logits_kernel import LogitsKernel

            self._kernel = LogitsKernel(self._adjustments, self._device)

    def admit(
        self,
        slot: int,
        sampling_params: Any,
        prompt: Sequence[int],
        prompt_length: int,
        judged: Sequence[int],
    ) -> None:
        """`judged` is a resumed reply but for its last token. `prompt` is empty if it came as embeddings."""
        self._side.settle()  # The step before may still be judging the slot's last reply.
        self._recomputed.pop(slot, None)
        mix = self._served.mix(stamped_choice(sampling_params))
        self._exchange.prompt_lengths[slot] = prompt_length if mix else _UNGUARDED
        if mix:
            weights = self._controller.admit(slot, mix, prompt, judged, sampling_params.eos_token_id)
            if len(weights) and weights.any():
                self._recomputed[slot] = weights

    def before_forward(self, step: Step) -> None:
        self._step = None
        if not (step.starts + step.counts > self._exchange.prompt_lengths[step.slots]).any():
            self._editor.clear()
            return
        self._step, count = step, int(step.counts.sum())
        with self._side.work():
            self._exchange.decide(
                self._side, step.logits_slots, step.logits_rows, step.positions[:count], step.tokens[:count]
            )
            self._editor.begin(self._exchange.weights[:count])
            if self._recomputed:
                self._write_recomputed(step)
        self._editor.ready()

    def after_forward(self) -> None:
        if self._step:
            self._side.join()

    def _write_recomputed(self, step: Step) -> None:
        for request in np.flatnonzero(np.isin(step.slots, list(self._recomputed))):
            slot = int(step.slots[request])
            first = int(step.starts[request] - self._exchange.prompt_lengths[slot])
            weights = self._recomputed[slot][max(first, 0) : max(first + int(step.counts[request]), 0)]
            offsets = torch.arange(len(weights), device=self._device) + max(-first, 0)
            self._editor.write(
                step.first_rows[request] + offsets, weights.to(self._device, non_blocking=True)
            )
            if first >= len(self._recomputed[slot]):
                del self._recomputed[slot]

    def before_sampling(self, logits: Tensor, logits_rows: Tensor | None = None) -> None:
        """Apply the backstop. `logits_rows` is needed where this worker samples a share of the batch."""
        step, self._step = self._step, None
        if step is None:
            if self._kernel:
                self._kernel.compile_for(logits)
            return
        share = None
        if logits_rows is not None and logits_rows is not step.logits_rows:
            share = (logits_rows[:, None] == step.logits_rows).int().argmax(1)
        if self._kernel:
            self._kernel.adjust_(logits, share)
        else:
            chosen = slice(logits.shape[0]) if share is None else share.numpy()
            adjust_(logits, self._adjustments[chosen])

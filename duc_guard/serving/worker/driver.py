"""Runs the controller over the steps of a vLLM engine, whichever runner makes them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from duc_guard.guard.backstop import Adjustments
from duc_guard.guard.controller import Controller, Decision
from duc_guard.guard.gate import Verdict, reach_for
from duc_guard.guard.history import Rows
from duc_guard.guard.manifest import Mix
from duc_guard.serving.served import Served, stamped_choice
from duc_guard.serving.worker.backlog import Backlog
from duc_guard.serving.worker.beside import Replays, side_stream
from duc_guard.serving.worker.compiled import EXAMPLE_ROWS, MIN_ROWS, compile_for_any_rows
from duc_guard.serving.worker.editors import Editor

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
    def __init__(self, served: Served, editor: Editor, slots: int, max_length: int) -> None:
        self.slots, self.device = slots, editor.weights.device
        self._served, self._editor = served, editor
        self._controller = Controller(served.vocabulary.to(self.device), slots)
        self._decide: Callable[[Tensor, Tensor, Tensor, int], Decision] = self._controller.decide
        self._adjustments: Callable[[Decision], Adjustments] = self._controller.adjustments
        self._longest_reach = reach_for(max_length)
        self._prompt_lengths = np.full(slots, _UNGUARDED)
        self._reply_starts = torch.full((slots,), _UNGUARDED, device=self.device)
        self._recomputed: dict[int, Tensor] = {}  # Weights of the rows that a resumed reply has behind it.
        self._arrivals: dict[int, tuple[Mix, Sequence[int], Sequence[int], int | None]] = {}
        self._side = side_stream(self.device)
        self._respond: Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Adjustments]] = self._weigh_and_adjust
        self._pending: tuple[Decision | Adjustments, Step] | None = None
        self._backlog = Backlog(slots, self._judge) if editor.reads_are_free else None

    @torch.inference_mode()
    def compile(self) -> None:
        controller, reach = self._controller, self._longest_reach

        def decide(slots: Tensor, indices: Tensor, tokens: Tensor) -> Decision:
            return controller.decide(slots, indices, tokens, reach)

        # Negative indices are a prompt's, so the examples leave no trace.
        example = [torch.full((EXAMPLE_ROWS,), value, device=self.device) for value in (0, -1, 0)]
        compiled = compile_for_any_rows(decide, *example)
        self._decide = lambda slots, indices, tokens, _reach: compiled(slots, indices, tokens)
        decision = compiled(*example)
        if self._editor.reads_are_free:
            decision = _select(decision, torch.arange(EXAMPLE_ROWS))
        self._adjustments = compile_for_any_rows(controller.adjustments, decision)

    @torch.inference_mode()
    def capture(self, most_rows: int) -> None:
        self._respond = Replays(self._weigh_and_adjust, max(most_rows, MIN_ROWS), self.device)

    def _weigh_and_adjust(self, slots: Tensor, indices: Tensor, tokens: Tensor) -> tuple[Tensor, Adjustments]:
        decision = self._decide(slots, indices, tokens, self._longest_reach)
        return decision.weights, self._adjustments(decision)

    def admit(
        self,
        slot: int,
        sampling_params: Any,
        prompt: Sequence[int],
        prompt_length: int,
        judged: Sequence[int],
    ) -> None:
        """`judged` is a resumed reply but for its last token. `prompt` is empty if it came as embeddings."""
        self._recomputed.pop(slot, None)
        self._arrivals.pop(slot, None)
        mix = self._served.mix(stamped_choice(sampling_params))
        if self._backlog:
            self._backlog.admit(slot, mix is not None, bool(mix and mix.gated and not judged))
        if mix is None:
            prompt_length = _UNGUARDED
        else:
            self._arrivals[slot] = mix, prompt, judged, sampling_params.eos_token_id
        if self._prompt_lengths[slot] != prompt_length:
            self._prompt_lengths[slot] = prompt_length
            self._reply_starts[slot].fill_(prompt_length)

    def before_forward(self, step: Step) -> None:
        self._pending = None
        reply_lengths = step.starts + step.counts - self._prompt_lengths[step.slots]
        if (longest_reply := int(reply_lengths.max())) <= 0:
            self._editor.clear()
            return
        if self._arrivals and self._arrivals.keys() & set(step.slots[reply_lengths > 0].tolist()):
            self._start_gates()
        with self._side.work():
            self._editor.clear()
            if self._backlog:
                self._judge_unless_calm(step, self._backlog, reach_for(longest_reply))
            else:
                rows, *inputs = self._inputs(step)
                weights, adjustments = self._respond(*inputs)
                self._editor.write(rows, weights[: len(rows)])
                self._pending = adjustments, step
            if self._recomputed and self._pending:
                self._write_recomputed(step)
        if not self._editor.awaits_weights:
            self._side.join()

    def after_forward(self) -> None:
        if self._pending:
            self._side.join()
        if self._arrivals:  # A prompt needs no gate, so a GPU is kept busy meanwhile.
            self._start_gates()

    @torch.inference_mode()
    def _start_gates(self) -> None:
        with self._side.work(reads_main=False):
            for slot, (mix, prompt, judged, end_token) in self._arrivals.items():
                weights = self._controller.admit(slot, mix, prompt, judged, end_token)
                if len(weights) and mix.edits_stream:
                    self._recomputed[slot] = weights
        self._arrivals.clear()

    def _inputs(self, step: Step) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The rows to judge, and their slots, indices and tokens."""
        rows, slots = _padded(step.logits_rows), _padded(step.logits_slots).long()
        return rows, slots, step.positions[rows] - self._reply_starts[slots], step.tokens[rows].long()

    def _judge_unless_calm(self, step: Step, backlog: Backlog, reach: int) -> None:
        no_drafts = len(step.logits_rows) == len(step.slots)
        if no_drafts and backlog.defer(self._on_host(step), reach):
            return
        backlog.clear()
        rows, slots, indices, tokens = self._inputs(step)
        decision = self._decide(slots, indices, tokens, reach)
        if no_drafts:
            backlog.note(decision, indices)
        self._editor.write(rows, decision.weights)
        self._pending = decision, step

    def _on_host(self, step: Step) -> NDArray[np.int64]:
        rows = step.logits_rows.numpy()
        indices = step.positions.numpy()[rows] - self._prompt_lengths[step.slots]
        return np.array([step.slots, indices, step.tokens.numpy()[rows]], np.int64)

    def _judge(self, slots: Tensor, indices: Tensor, tokens: Tensor, reach: int) -> Decision:
        # Fresh tensors, like those that the compiled code was made for.
        slots, indices, tokens = (_padded(part).clone() for part in (slots, indices, tokens))
        return self._decide(slots, indices, tokens, reach)

    def _write_recomputed(self, step: Step) -> None:
        for request in np.flatnonzero(np.isin(step.slots, list(self._recomputed))):
            slot = int(step.slots[request])
            first = int(step.starts[request] - self._prompt_lengths[slot])
            weights = self._recomputed[slot][max(first, 0) : max(first + int(step.counts[request]), 0)]
            offsets = torch.arange(len(weights), device=self.device) + max(-first, 0)
            self._editor.write(step.first_rows[request] + offsets, weights)
            if first >= len(self._recomputed[slot]):
                del self._recomputed[slot]

    def before_sampling(self, logits: Tensor, logits_rows: Tensor | None = None) -> None:
        """Apply the backstop. `logits_rows` is needed where this worker samples a share of the batch."""
        if self._pending is None:
            return
        (found, step), self._pending = self._pending, None
        share = None
        if logits_rows is not None and logits_rows is not step.logits_rows:
            share = (logits_rows[:, None] == step.logits_rows).int().argmax(1)
        if isinstance(found, Adjustments):
            found.rows(slice(len(logits)) if share is None else share).apply_(logits)
        else:
            self._adjust_open_rows_(logits, found if share is None else _select(found, share))

    def _adjust_open_rows_(self, logits: Tensor, decision: Decision) -> None:
        if len(open_rows := decision.backstop[: len(logits)].nonzero()[:, 0]):
            chosen = logits if len(open_rows) == len(logits) else logits[open_rows]
            self._adjustments(_select(decision, _padded(open_rows))).rows(slice(len(chosen))).apply_(chosen)
            if chosen is not logits:
                logits[open_rows] = chosen


def _padded(values: Tensor) -> Tensor:
    """A row that is judged twice in one call gets the same verdict twice."""
    return values.repeat(MIN_ROWS) if len(values) < MIN_ROWS else values


def _select(decision: Decision, rows: Tensor) -> Decision:
    return Decision(
        decision.weights[rows],
        decision.backstop[rows],
        Rows(decision.rows.slots[rows], decision.rows.cells[:, rows]),
        Verdict(*(part[rows] for part in decision.verdict)),
    )

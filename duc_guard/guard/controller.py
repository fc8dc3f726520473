"""Runs the gate, the edit's weights and the backstop for a batch of replies, in vLLM or transformers."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from duc_guard.guard import backstop
from duc_guard.guard.edit import Term
from duc_guard.guard.gate import Gate, Verdict
from duc_guard.guard.history import REACH, Rows
from duc_guard.guard.manifest import Mix
from duc_guard.guard.vocabulary import Vocabulary

_BACKSTOP, _GATED = len(Term), len(Term) + 1
EDIT_GROWTH = 0.25
_NEVER = 2**62


class Decision(NamedTuple):
    weights: Tensor  # [rows, terms], for the edit.
    backstop: Tensor
    rows: Rows
    verdict: Verdict


class Controller:
    """Each reply has a slot. `admit` runs once per reply; the rest is batched, with no device sync."""

    def __init__(self, vocabulary: Vocabulary, slots: int) -> None:
        self._spare = slots  # Takes the writes of rows that are not to be judged.
        self.gate = Gate(vocabulary, slots + 1)
        self.device = self.gate.device
        self._mixes = torch.zeros((slots + 1, len(Term) + 2), device=self.device)
        self._first_unjudged = torch.full((slots + 1,), _NEVER, device=self.device)
        self._end_tokens = torch.full((slots + 1,), -1, device=self.device)

    def admit(
        self,
        slot: int,
        mix: Mix,
        prompt: Sequence[int],
        judged: Sequence[int] = (),
        end_token: int | None = None,
    ) -> Tensor:
        """Start a reply, or resume it after the tokens `judged`, whose edit weights are returned."""
        self.gate.admit(slot, prompt)
        settings = torch.tensor([*mix.terms, mix.backstop, mix.gated], dtype=torch.float32)
        self._mixes[slot].copy_(settings, non_blocking=True)
        self._first_unjudged[slot].fill_(len(judged))
        self._end_tokens[slot].fill_(-1 if end_token is None else end_token)
        levels = self.gate.feed(slot, judged).level if judged else torch.zeros(0, device=self.device)
        return _weights(self._mixes[slot, None], levels)

    def decide(self, slots: Tensor, indices: Tensor, tokens: Tensor, reach: int = REACH) -> Decision:
        """Judge rows. `indices` count from each reply's first token, so a prompt's are negative."""
        slots = torch.where(indices >= self._first_unjudged[slots], slots, self._spare)
        rows = Rows.at(slots, indices)
        verdict = self.gate.step(rows, tokens, reach)
        mixes = self._mixes[slots]
        return Decision(_weights(mixes, verdict.level), mixes[:, _BACKSTOP] * verdict.level, rows, verdict)

    def adjustments(self, decision: Decision) -> backstop.Adjustments:
        """What the backstop does to the logits of the rows of `decision`."""
        rows, verdict = decision.rows, decision.verdict
        tokens, loss = backstop.penalties(self.gate, rows, verdict)
        end_tokens = self._end_tokens[rows.slots]
        if markers := self.gate.vocabulary.reasoning:
            end_tokens = end_tokens.masked_fill(verdict.reasoning, markers[1])
        acts = decision.backstop > 0
        on_a_copy = verdict.on_a_copy & ~verdict.reasoning
        end_bias = torch.where(verdict.ending, backstop.END_BIAS, backstop.END_ON_A_COPY * on_a_copy)
        return backstop.Adjustments(
            tokens,
            loss * decision.backstop[:, None],
            scale=torch.where(acts, backstop.COOLING, 1.0),
            end_tokens=end_tokens.clamp(min=0),
            end_bias=end_bias * (acts & (end_tokens >= 0)),
        )


def edit_strength(levels: Tensor) -> Tensor:
    """The edit grows more slowly than the gate's level, since a stream pushed too far gives junk."""
    return levels.minimum(1 + EDIT_GROWTH * (levels - 1))


def _weights(mixes: Tensor, levels: Tensor) -> Tensor:
    return mixes[:, :_BACKSTOP] * torch.where(mixes[:, _GATED] > 0, edit_strength(levels), 1.0)[:, None]

"""Runs the gate, the edit's weights and the backstop for a batch of replies, in vLLM or transformers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from duc_guard.guard.backstop import ADJUSTMENT, plan_adjustment
from duc_guard.guard.edit import Term
from duc_guard.guard.gate import VERDICT, Gate, Verdicts, judge
from duc_guard.guard.manifest import Mix
from duc_guard.guard.native import Integers, Record, Records, entry, native
from duc_guard.guard.vocabulary import Vocabulary

EDIT_GROWTH = 0.25
TERMS = len(Term)
SETTINGS = np.dtype(
    [
        ("terms", np.float32, TERMS),
        ("backstop", np.float32),
        ("gated", np.bool_),
        ("first_unjudged", np.int64),
        ("end_token", np.int64),
        ("end_of_reasoning", np.int64),
    ],
    align=True,
)
DECISION = np.dtype([("weights", np.float32, TERMS), ("verdict", VERDICT), ("adjustment", ADJUSTMENT)])
_NEVER = 2**62


class State(NamedTuple):
    """All that compiled code needs of a controller."""

    table: Records
    histories: Records
    settings: Records


class Decision(NamedTuple):
    weights: Tensor  # [rows, terms], for the edit.
    verdict: Verdicts
    adjustments: Records


class Controller:
    """Each reply has a slot."""

    def __init__(self, vocabulary: Vocabulary, slots: int) -> None:
        self._gate = Gate(vocabulary, slots)
        self.state = State(vocabulary.table, self._gate.histories, np.zeros(slots, SETTINGS))
        self.state.settings["first_unjudged"] = _NEVER

    def admit(
        self,
        slot: int,
        mix: Mix,
        prompt: Sequence[int],
        judged: Sequence[int] = (),
        end_token: int | None = None,
    ) -> Tensor:
        """Start a reply, or resume it after the tokens `judged`, whose edit weights are returned."""
        self._gate.admit(slot, prompt)
        end_token, markers = -1 if end_token is None else end_token, self._gate.vocabulary.reasoning
        ends = end_token, markers[1] if markers else end_token
        self.state.settings[slot] = (mix.terms, mix.backstop, mix.gated, len(judged), *ends)
        if not judged:
            return torch.zeros((0, TERMS))
        strengths = _strength(self._gate.feed(slot, judged).level, mix.gated)
        return torch.from_numpy(np.outer(strengths, mix.terms)).float()

    def decide(self, slots: Tensor, indices: Tensor, tokens: Tensor) -> Decision:
        """Judge rows in order. `indices` count from each reply's first token, so a prompt's are negative."""
        decisions = np.zeros(len(slots), DECISION)
        _decide_all(self.state, np.array([part.tolist() for part in (slots, indices, tokens)]), decisions)
        weights = torch.from_numpy(decisions["weights"])
        return Decision(weights, decisions["verdict"].view(np.recarray), decisions["adjustment"])


@entry
def _decide_all(state: State, rows: Integers, decisions: Records) -> None:
    for row in range(len(decisions)):
        decide_row(state, rows[0, row], rows[1, row], rows[2, row], decisions[row])


@native
def decide_row(state: State, slot: int, index: int, token: int, decision: Record) -> None:
    settings: Record = state.settings[slot]
    history, verdict, plan = state.histories[slot], decision.verdict, decision.adjustment
    plan.scale, plan.count, strength = 1, 0, 0.0
    if index >= settings.first_unjudged:
        judge(state.table, history, index, token, verdict)
        strength = _strength(verdict.level, settings.gated)
        damping = settings.backstop * verdict.level
        if damping > 0:
            end = settings.end_of_reasoning if verdict.reasoning else settings.end_token
            plan_adjustment(state.table, history, index, verdict, damping, end, plan)
    for term in range(TERMS):
        decision.weights[term] = settings.terms[term] * strength


@native
def edit_strength(level: Any) -> Any:
    """The edit grows more slowly than the gate's level, since a stream pushed too far gives junk."""
    return (level > 0) * (1 + EDIT_GROWTH * (level - 1))


@native
def _strength(level: Any, gated: bool) -> Any:
    return gated * edit_strength(level) + (not gated)

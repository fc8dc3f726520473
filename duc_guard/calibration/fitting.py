"""Fits an edit on-policy: the edited model continues real loops, and learns what the backstop would do there.

The model stays frozen. Only the few parameters of a `Learner` move.
"""

import copy
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn import functional
from transformers.cache_utils import DynamicCache

from duc_guard.calibration.corpus import Sample, continue_starts
from duc_guard.calibration.guides import Guarded
from duc_guard.calibration.model import LanguageModel, Tokens
from duc_guard.calibration.recipe import Recipe
from duc_guard.calibration.stages import Advance
from duc_guard.guard.backstop import COOLING, END_ON_A_COPY, damp_
from duc_guard.guard.controller import Controller, edit_strength
from duc_guard.guard.edit import Edit
from duc_guard.guard.manifest import Mix
from duc_guard.guard.stream import StreamEditor

BATCH = 2
LESSON_TOKENS = 128
TEACHER_TOKENS = 48  # The teacher's likeliest tokens are kept; all others share one bucket.
FLOOR = -9.0  # A token this unlikely is ruled out; pushing it lower earns nothing.
WORD_SHARE = 0.6
END_ENCOURAGEMENT = 3.0  # Logits per gate level for the end token, at the end of a new line.
LOOP_WEIGHT = 4.0  # Of a row inside the loop. There are few, and they decide the escape.


class Objective(NamedTuple):
    teacher_sharpness: float
    sharpness: float  # Of the edited model.
    forward: float  # Forward KL covers the teacher's choices.
    reverse: float  # Reverse KL punishes what remains of the loop.
    early_end: float  # Against ending inside the loop, which is no way out.
    rate: float


COVERING = Objective(teacher_sharpness=1.5, sharpness=1, forward=1, reverse=0.5, early_end=0, rate=0.06)
# A few features cannot follow all of the teacher's choices, and in trying they leave the loop's token on
# top. This asks only that the token on top be one that the teacher likes.
DECIDING = Objective(teacher_sharpness=2, sharpness=2, forward=0.05, reverse=1, early_end=10, rate=0.036)


class Learner(Protocol):
    mix: Mix

    def parameters(self) -> list[Tensor]: ...

    def edits(self) -> list[Edit]: ...

    def penalty(self) -> Tensor | float: ...


@dataclass
class _Lesson:
    """A batch of continuations. Nothing before them is edited, so that part is run once and cached."""

    cache: Any
    tokens: Tensor
    mask: Tensor  # Over the cached tokens and `tokens`.
    levels: Tensor
    looping: Tensor  # Of the rows whose gate is open, as are the targets.
    target_tokens: Tensor
    target_log_probs: Tensor

    def logits(self, model: LanguageModel) -> Tensor:
        positions = (self.mask.cumsum(1) - 1).clamp(0, model.context_length - 1)[:, -self.tokens.shape[1] :]
        return model.logits_at(
            self.tokens,
            self.levels > 0,
            attention_mask=self.mask,
            position_ids=positions,
            past_key_values=copy.deepcopy(self.cache),
        )


def fit_round(
    model: LanguageModel,
    learner: Learner,
    starts: Sequence[Sample],
    recipe: Recipe,
    objective: Objective,
    round_number: int,
    rate_scale: float,
    advance: Advance,
) -> float:
    """One round of generating and training. Returns the mean loss of its first pass, on unseen replies."""
    rng = random.Random(recipe.seed * 1000 + round_number)
    chosen = (rng.sample(starts, len(starts)) * recipe.round_replies)[: recipe.round_replies]
    chosen.sort(key=lambda start: len(start["prompt"]) + len(start["reply"]))
    # An edit that has learnt little stays in the first loop; help shows it what comes after an escape.
    mixes = [learner.mix.model_copy(update={"backstop": rng.choice((0, 0, 0, 0.5))}) for _ in chosen]
    with torch.no_grad():
        guide = Guarded(model, learner.edits(), mixes)
    replies = continue_starts(model, chosen, guide, recipe.rollout_tokens, rng.getrandbits(32))
    lessons = [
        _lesson(model, chosen[first : first + BATCH], replies[first : first + BATCH], objective)
        for first in range(0, len(chosen), BATCH)
    ]

    optimiser = torch.optim.Adam(learner.parameters(), objective.rate * rate_scale, betas=(0.9, 0.99))
    terms = torch.tensor(learner.mix.terms, device=model.device)
    losses = []
    for _ in range(recipe.epochs):
        for lesson in rng.sample(lessons, len(lessons)):
            editor = StreamEditor(model.blocks, learner.edits())
            editor.weights = edit_strength(lesson.levels)[..., None] * terms
            with editor.attached():
                loss = _loss(lesson, lesson.logits(model), objective, model.end_tokens)
            optimiser.zero_grad()
            (loss + learner.penalty()).backward()
            torch.nn.utils.clip_grad_norm_(learner.parameters(), 1.0)
            optimiser.step()
            losses.append(loss.item())
            advance(len(lesson.tokens))
    return sum(losses[: len(lessons)]) / len(lessons)


@torch.no_grad()
def _lesson(
    model: LanguageModel, starts: Sequence[Sample], replies: Sequence[Tokens], objective: Objective
) -> _Lesson:
    before, before_mask = model.pad([start["prompt"] + start["reply"][:-1] for start in starts], left=True)
    cache = DynamicCache(config=model.network.config)
    positions = (before_mask.cumsum(1) - 1).clamp(min=0)
    model.network(
        before, attention_mask=before_mask, position_ids=positions, past_key_values=cache, logits_to_keep=1
    )

    judged = [len(start["reply"]) - 1 for start in starts]
    tokens, mask = model.pad(
        [reply[count:-1][:LESSON_TOKENS] for reply, count in zip(replies, judged, strict=True)]
    )
    controller = Controller(model.vocabulary, len(starts))
    for slot, start in enumerate(starts):
        controller.admit(slot, Mix(backstop=1), start["prompt"], start["reply"][:-1])
    slots, offsets = mask.nonzero(as_tuple=True)
    decision = controller.decide(
        slots, torch.tensor(judged, device=model.device)[slots] + offsets, tokens[mask]
    )
    on_device = partial(torch.tensor, device=model.device)
    levels = torch.zeros_like(mask, dtype=torch.float32)
    levels[mask] = on_device(decision.verdict.level)

    is_open = decision.verdict.level > 0
    verdict = decision.verdict[is_open]
    looping = on_device(verdict.looping)
    whole_mask = torch.cat([before_mask, mask], 1)
    lesson = _Lesson(cache, tokens, whole_mask, levels, looping, torch.empty(0), torch.empty(0))
    logits = lesson.logits(model)
    unedited = logits.log_softmax(1)
    for row, adjustment in zip(logits, decision.adjustments[is_open], strict=True):
        damp_(row, adjustment)
    _favour_words_(logits, unedited, model)
    if model.end_tokens:
        line_ends = model.vocabulary.kinds.newline[logits.argmax(1).clamp(max=model.vocabulary.blank).cpu()]
        welcome = END_ENCOURAGEMENT * on_device(verdict.level * line_ends.numpy())
        on_a_copy = on_device(verdict.on_a_copy | (verdict.period > 0))
        logits[:, model.end_tokens[0]] += torch.where(on_a_copy, END_ON_A_COPY / COOLING, welcome)
    teacher = (objective.teacher_sharpness * logits).log_softmax(1)
    # The loop's own next token must be among them, or it could hide in the shared bucket.
    lesson.target_tokens = teacher.maximum(unedited).topk(TEACHER_TOKENS).indices
    lesson.target_log_probs = _with_remainder(teacher.gather(1, lesson.target_tokens).clamp(min=FLOOR))
    return lesson


def _favour_words_(logits: Tensor, unedited: Tensor, model: LanguageModel) -> None:
    """Give other words part of the chance that the loop's words lost.

    The backstop spares punctuation, so an edit would otherwise learn to write nothing else.
    """
    letters = functional.pad(
        model.vocabulary.kinds.letter[:-1].to(logits.device), (0, logits.shape[1] - model.vocabulary.blank)
    )

    def word_odds(scores: Tensor) -> Tensor:
        return scores[:, letters].logsumexp(1) - scores[:, ~letters].logsumexp(1)

    logits += WORD_SHARE * (word_odds(unedited) - word_odds(logits)).clamp(min=0)[:, None] * letters


def _with_remainder(log_probs: Tensor) -> Tensor:
    return torch.cat([log_probs, (1 - log_probs.exp().sum(1, keepdim=True)).clamp(min=1e-5).log()], 1)


def _loss(lesson: _Lesson, logits: Tensor, objective: Objective, end_tokens: Tokens) -> Tensor:
    log_probs, teacher = (objective.sharpness * logits).log_softmax(1), lesson.target_log_probs
    student = _with_remainder(log_probs.gather(1, lesson.target_tokens))
    divergence = (objective.forward * teacher.exp() - objective.reverse * student.exp()) * (teacher - student)
    going_on = torch.log1p(-0.999 * log_probs[:, end_tokens].exp().sum(1))
    each = divergence.sum(1) - objective.early_end * lesson.looping * going_on
    weights = torch.where(lesson.looping, LOOP_WEIGHT, 1.0)
    return (each * weights).sum() / weights.sum()

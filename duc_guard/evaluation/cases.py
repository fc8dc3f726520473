"""Turns prompts and tasks into the requests that every condition answers."""

import random
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from duc_guard.calibration.model import LanguageModel, Tokens
from duc_guard.calibration.prompt_sets import PROMPT_TOKENS
from duc_guard.errors import UserError
from duc_guard.evaluation.conditions import Condition, Plan
from duc_guard.evaluation.tasks import Task, make_tasks
from duc_guard.text.prompts import Prompt

TASK_SLACK = 1.25  # Times the answer's tokens, since a model may space it otherwise.


class Case(NamedTuple):
    text: str
    prompt: tuple[int, ...]
    max_tokens: int
    temperature: float
    seed: int
    task: Task | None = None


class Job(NamedTuple):
    condition: Condition
    case: Case
    start: tuple[int, ...] = ()  # The part of the reply that is already known.


class Reply(NamedTuple):
    tokens: Tokens
    ended: bool = False  # By the remedy, not by the model.


class Setting(NamedTuple):
    """The cases of one table."""

    temperature: float
    tokens: int
    prompts: list[Case]
    tasks: list[Case]
    long: bool = False


def mix_sources(sources: Sequence[tuple[Sequence[Prompt], int | None]], seed: int) -> list[Prompt]:
    """A seeded sample of each source, ordered so that any prefix draws on them in proportion."""
    placed = []
    for prompts, limit in sources:
        chosen = random.Random(seed).sample(prompts, len(prompts))[:limit]
        placed += [((index + 0.5) / len(chosen), prompt) for index, prompt in enumerate(chosen)]
    return [prompt for _, prompt in sorted(placed, key=lambda entry: entry[0])]


def make_settings(model: LanguageModel, prompts: Sequence[Prompt], plan: Plan) -> list[Setting]:
    room = min(PROMPT_TOKENS, model.context_length - plan.tokens)
    if room < 16:
        raise UserError(f"{model.name} has too short a context for replies of {plan.tokens} tokens")
    texts = {tuple(model.encode(prompt)[-room:]): prompt.text for prompt in prompts}
    if not texts:
        raise UserError("there are no prompts to evaluate on")
    roomy = sorted(texts, key=lambda prompt: len(prompt) + plan.long_tokens > model.context_length)

    def case(text: str, prompt: Sequence[int], tokens: int, heat: float, task: Task | None = None) -> Case:
        seed = zlib.crc32(repr((plan.seed, tuple(prompt))).encode())
        return Case(text, tuple(prompt), min(tokens, model.context_length - len(prompt)), heat, seed, task)

    def task_case(task: Task, heat: float) -> Case:
        tokens = round(len(model.tokenizer.encode(task.answer)) * TASK_SLACK)
        return case(task.prompt, model.encode(Prompt(task.prompt, "open")), tokens, heat, task)

    settings = []
    for heat in plan.temperatures:
        cases = [case(text, prompt, plan.tokens, heat) for prompt, text in texts.items()]
        tasks = [task_case(task, heat) for task in make_tasks(plan.tasks, plan.seed)]
        settings.append(Setting(heat, plan.tokens, cases, tasks))
    for heat in plan.temperatures if plan.long_prompts else ():
        cases = [case(texts[prompt], prompt, plan.long_tokens, heat) for prompt in roomy[: plan.long_prompts]]
        settings.append(Setting(heat, plan.long_tokens, cases, [], long=True))
    return settings

"""The model writes its own clean and looping text."""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import TypedDict

from torch import Tensor

from duc_guard.calibration.generation import Step, generate
from duc_guard.calibration.guides import Guarded
from duc_guard.calibration.model import LanguageModel, Tokens
from duc_guard.calibration.stages import Advance
from duc_guard.guard.gate import first_open
from duc_guard.guard.manifest import Mix
from duc_guard.text.patterns import token_repetition

TEMPERATURES = (0.0, 0.0, 0.6, 0.0, 1.0)
LOOP_STRAIN = 2.5  # Gate level at which a looping reply has shown enough.
MIN_LOOP_SHARE = 0.25  # Below this, loops are provoked.
PROVOKED_COPIES = 4


class Sample(TypedDict):
    prompt: Tokens
    reply: Tokens
    temperature: float
    opened: int | None  # Index of the token at which the gate opened.
    provoked: bool


class _UntilLooping(Guarded):
    def stops(self, step: Step) -> Tensor:
        return self.levels(step) >= LOOP_STRAIN


def write_corpus(
    model: LanguageModel, prompts: Sequence[Tokens], max_tokens: int, seed: int, advance: Advance
) -> list[Sample]:
    temperatures = list(islice(cycle(TEMPERATURES), len(prompts)))
    guide = _UntilLooping(model, [], [Mix()] * len(prompts))
    replies = generate(
        model, prompts, max_tokens, [guide], temperature=temperatures, seed=seed, advance=advance
    )
    samples = [_sample(model, *parts) for parts in zip(prompts, replies, temperatures, strict=True)]
    clean = [sample for sample in samples if sample["opened"] is None]
    missing = round(MIN_LOOP_SHARE * len(samples)) - (len(samples) - len(clean))
    provoked = (_provoke(model, sample, max_tokens) for sample in clean)
    return samples + list(
        islice((sample for sample in provoked if sample["opened"] is not None), max(missing, 0))
    )


def _sample(
    model: LanguageModel, prompt: Tokens, reply: Tokens, temperature: float, provoked: bool = False
) -> Sample:
    first = first_open(model.vocabulary, prompt, reply)
    return Sample(prompt=prompt, reply=reply, temperature=temperature, opened=first, provoked=provoked)


def _provoke(model: LanguageModel, sample: Sample, max_tokens: int) -> Sample:
    """Repeat one of the reply's own lines or sentences, as the paper's data set repeats a group of tokens."""
    reply = sample["reply"][: max_tokens // 2]
    ends = [index + 1 for index, token in enumerate(reply) if model.decode([token]).endswith((".", "\n"))]
    start, stop = next(
        ((a, b) for a, b in reversed(list(zip([0, *ends], ends, strict=False))) if 4 <= b - a <= 24),
        (0, min(len(reply), 8)),
    )
    length = start + max(PROVOKED_COPIES * (stop - start), 56)
    return _sample(model, sample["prompt"], token_repetition(reply, start, stop - start, length), 0.0, True)


def loop_starts(samples: Sequence[Sample]) -> list[Sample]:
    """The looping samples, each cut just after the token at which the gate opened."""
    return [
        {**sample, "reply": sample["reply"][: sample["opened"] + 1]}
        for sample in samples
        if sample["opened"] is not None and sample["opened"] + 1 < len(sample["reply"])
    ]


def continue_starts(
    model: LanguageModel, starts: Sequence[Sample], guide: Guarded, max_tokens: int, seed: int
) -> list[Tokens]:
    return generate(
        model,
        [start["prompt"] for start in starts],
        max_tokens,
        [guide],
        starts=[start["reply"] for start in starts],
        temperature=[start["temperature"] for start in starts],
        seed=seed,
    )

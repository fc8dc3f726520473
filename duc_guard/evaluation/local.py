"""Generates in transformers, with many conditions in one batch."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor

from duc_guard.calibration.generation import MAX_BATCH, Guide, Step, generate
from duc_guard.calibration.guides import Guarded
from duc_guard.calibration.model import LanguageModel, Tokens
from duc_guard.calibration.stages import source_digest
from duc_guard.evaluation.ablations import plain_zeroing
from duc_guard.evaluation.cases import Case, Job, Reply
from duc_guard.evaluation.conditions import GATED_DRY_STRENGTH, GUARD_MODES
from duc_guard.evaluation.rivals import PENALTIES, GatedDry
from duc_guard.guard.edit import Edit
from duc_guard.guard.folder import Guard
from duc_guard.guard.gate import ends_reply, replay
from duc_guard.guard.manifest import Mix

JOBS_BETWEEN_SAVES = 4 * MAX_BATCH
NOISE_POOL, NOISE_STRIDE = 2**22, 1_000_003


class Remedy(NamedTuple):
    edits: Sequence[Edit]
    mix: Mix


class Local:
    name = "transformers"

    def __init__(self, model: LanguageModel, guard: Guard, random_edits: Sequence[Edit] = ()) -> None:
        self._model, self._guard = model, guard
        self._identity = [model.identity.model_dump(), str(model.network.dtype)]
        modes = guard.manifest.modes
        self.remedies = {
            name: Remedy(guard.edits, mix) for name, mix in modes.items() if name in GUARD_MODES
        } | {"gated_dry": Remedy(guard.edits, Mix())}
        if zeroing := plain_zeroing(guard):
            self.remedies["paper_zeroing"] = Remedy(zeroing, Mix(features=1, gated=False))
        if random_edits:
            self.remedies["random_features"] = Remedy(random_edits, modes["deactivate"])
        self.offers = {"off", "off_again", *self.remedies, *PENALTIES}
        self.gated = {name for name, remedy in self.remedies.items() if remedy.mix.gated}

    def key(self, name: str) -> Any:
        """What a condition's replies depend on, besides the job."""
        guard = self._guard.digest if name != "gated_dry" else None
        return [self._identity, [guard, source_digest("guard")] if name in self.remedies else None]

    def run(self, jobs: list[Job]) -> Iterator[tuple[Job, Reply]]:
        jobs = sorted(jobs, key=lambda job: (_length_class(job), len(job.case.prompt) + len(job.start)))
        for _, group in groupby(jobs, _length_class):
            alike = list(group)
            size = -(
                -len(alike) // -(-len(alike) // JOBS_BETWEEN_SAVES)
            )  # Even, since small batches are slow.
            for first in range(0, len(alike), size):
                yield from self._generate(alike[first : first + size])

    def _generate(self, jobs: list[Job]) -> Iterator[tuple[Job, Reply]]:
        cases = [job.case for job in jobs]
        replies = generate(
            self._model,
            [list(case.prompt) for case in cases],
            max(case.max_tokens for case in cases),
            [*self._guides(jobs), _Requests(self._model, cases)],
            starts=[list(job.start) for job in jobs],
            total=True,
        )
        for job, tokens in zip(jobs, replies, strict=True):
            yield job, Reply(tokens, self._ended(job, tokens))

    def _guides(self, jobs: list[Job]) -> Iterator[Guide]:
        model, conditions = self._model, [job.condition for job in jobs]
        names = {condition.name for condition in conditions}
        remedies = [self.remedies.get(condition.name) for condition in conditions]
        for edits in {id(remedy.edits): remedy.edits for remedy in remedies if remedy}.values():
            guarded = Guarded(
                model, edits, [own.mix if own and own.edits is edits else Mix() for own in remedies]
            )
            yield guarded
            if edits is self._guard.edits and "gated_dry" in names:
                strengths = [GATED_DRY_STRENGTH * (each.name == "gated_dry") for each in conditions]
                yield GatedDry(model, strengths, guarded)
        for name in sorted(names & PENALTIES.keys()):
            yield PENALTIES[name](model, [each.strength * (each.name == name) for each in conditions])

    def _ended(self, job: Job, tokens: Tokens) -> bool:
        remedy = self.remedies.get(job.condition.name)
        if not (remedy and remedy.mix.backstop and len(tokens) > 1 and tokens[-1] in self._model.end_tokens):
            return False
        return ends_reply(replay(self._model.vocabulary, job.case.prompt, tokens[:-1]))


def _length_class(job: Job) -> int:
    return 0 if job.case.task else (job.case.max_tokens - 1).bit_length()


class _Requests(Guide):
    """Gives each reply its own length, temperature and seed, and stops a task at its first mistake.

    It samples as vLLM does, by adding noise and taking the largest logit. So a remedy changes a sampled
    reply only where it changes the winner, whatever the batch. Noise is cut from a pool, which is far
    cheaper than drawing it.
    """

    def __init__(self, model: LanguageModel, cases: Sequence[Case]) -> None:
        self._model = model
        self._tasks = [case.task for case in cases]
        self._limits, self._temperatures, self._seeds = (
            torch.tensor([getattr(case, name) for case in cases], device=model.device)
            for name in ("max_tokens", "temperature", "seed")
        )
        pool = torch.empty(2 * NOISE_POOL).exponential_(generator=torch.Generator().manual_seed(0))
        self._noise = -pool.clamp(min=1e-10).log().to(model.device)

    def adjust_(self, step: Step, logits: Tensor) -> None:
        offsets = (self._seeds[step.items] + NOISE_STRIDE * step.reply_lengths) % NOISE_POOL
        for row, offset, heat in zip(
            logits, offsets.tolist(), self._temperatures[step.items].tolist(), strict=True
        ):
            if heat:
                row.add_(self._noise[offset : offset + len(row)], alpha=heat)

    def stops(self, step: Step) -> Tensor:
        done = step.reply_lengths + 1 >= self._limits[step.items]
        for row, (item, length) in enumerate(
            zip(step.items.tolist(), step.reply_lengths.tolist(), strict=True)
        ):
            if (task := self._tasks[item]) and length:
                done[row] |= task.settled_by(self._model.decode(step.tokens[row, -length:].tolist()))
        return done

"""Measures the finished guard on prompts that no stage has seen."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

from duc_guard.calibration.generation import generate
from duc_guard.calibration.guides import Guarded
from duc_guard.calibration.model import LanguageModel, Tokens
from duc_guard.calibration.stages import Advance
from duc_guard.guard.edit import Edit
from duc_guard.guard.gate import first_open
from duc_guard.guard.manifest import Mix, Mode
from duc_guard.text.intervals import mean, share
from duc_guard.text.loops import ends_in_loop, find_loops
from duc_guard.text.repeats import repeat_score


class Outcome(TypedDict):
    """Each measure is [value, low, high, count]; the first three are null where nothing could be measured."""

    ends_in_loop: list[float | None]
    clean_replies_changed: list[float | None]
    repeat_score: list[float | None]
    finished: list[float | None]


def replies_by_mode(
    model: LanguageModel,
    edits: Sequence[Edit],
    modes: Mapping[Mode, Mix],
    prompts: Sequence[Tokens],
    max_tokens: int,
    advance: Advance,
) -> dict[Mode, list[Tokens]]:
    """Greedy replies. A gated mode equals `off` until the gate opens, so only the rest is generated."""
    plain = generate(model, prompts, max_tokens)
    advance(1)
    openings = [
        first_open(model.vocabulary, prompt, reply) for prompt, reply in zip(prompts, plain, strict=True)
    ]
    replies: dict[Mode, list[Tokens]] = {"off": plain}
    for mode, mix in modes.items():
        kept = {
            item: opened + 1 if mix.gated and opened is not None else 0
            for item, opened in enumerate(openings)
        }
        rerun = [item for item, count in kept.items() if not mix.gated or 0 < count < len(plain[item])]
        starts = [plain[item][: kept[item]] for item in rerun]
        guide = Guarded(model, edits, [mix] * len(rerun))
        new = generate(
            model, [prompts[item] for item in rerun], max_tokens, [guide], starts=starts, total=True
        )
        changed = dict(zip(rerun, new, strict=True))
        replies[mode] = [changed.get(item, reply) for item, reply in enumerate(plain)]
        advance(1)
    return replies


def outcomes(model: LanguageModel, replies: Mapping[Mode, Sequence[Tokens]]) -> dict[Mode, Outcome]:
    plain = replies["off"]
    clean = [item for item, reply in enumerate(plain) if not find_loops(model.decode(reply))]
    results = {}
    for mode, own in replies.items():
        texts = [model.decode(reply) for reply in own]
        estimates = {
            "ends_in_loop": share(map(ends_in_loop, texts)),
            "clean_replies_changed": share(own[item] != plain[item] for item in clean),
            "repeat_score": mean(map(repeat_score, texts)),
            "finished": share(reply[-1] in model.end_tokens for reply in own),
        }
        results[mode] = Outcome(
            **{  # type: ignore[typeddict-item]
                name: [round(part, 4) for part in estimate] if estimate.count else [None, None, None, 0]
                for name, estimate in estimates.items()
            }
        )
    return results

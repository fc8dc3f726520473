"""Chooses each mode's strengths by measurement, on loops that no edit was fitted to."""

from collections.abc import Sequence
from statistics import fmean
from typing import TypedDict

from duc_guard.calibration.corpus import Sample, continue_starts
from duc_guard.calibration.guides import Guarded
from duc_guard.calibration.measures import new_text_losses
from duc_guard.calibration.model import LanguageModel
from duc_guard.guard.edit import Edit
from duc_guard.guard.manifest import GENTLE_BACKSTOP, Mix, Mode
from duc_guard.text.loops import ends_in_loop
from duc_guard.text.repeats import repeated_pair_share

_BACKSTOPS = [GENTLE_BACKSTOP, Mix(backstop=1)]
CANDIDATES: dict[Mode, list[Mix]] = {
    "on": [*_BACKSTOPS, *(GENTLE_BACKSTOP.model_copy(update={"features": each}) for each in (0.4, 0.8))],
    "backstop": _BACKSTOPS,
    "deactivate": [Mix(features=1.3), Mix(features=1.7)],
    "steer": [Mix(steering=1), Mix(steering=1.3)],
    "probe": [Mix(probe=1), Mix(probe=1.5)],
}
# A reworded loop shows in the pairs and junk in the loss, so neither passes for a rescue.
PAIRS_WEIGHT, LOSS_WEIGHT = 0.6, 0.2
NOISE = 0.02  # Of the cost, over a few dozen replies. One more looping reply exceeds it.
EDIT_NOISE = 0.04  # With no backstop, one more looping reply is chance too.
UNFINISHED_WEIGHT = 0.15  # For chat models, whose lists otherwise run on with invented items.


class Trial(TypedDict):
    mix: dict[str, float]
    loops: float
    repeated_pairs: float
    loss: float
    cost: float


def try_mixes(
    model: LanguageModel,
    edits: Sequence[Edit],
    mixes: Sequence[Mix],
    starts: Sequence[Sample],
    tokens: int,
    seed: int,
) -> list[Trial]:
    guide = Guarded(model, edits, [mix for mix in mixes for _ in starts])
    replies = continue_starts(model, list(starts) * len(mixes), guide, tokens, seed)
    begun = [model.decode(start["reply"]) for start in starts]
    trials = []
    for index, mix in enumerate(mixes):
        own = replies[index * len(starts) :][: len(starts)]
        texts = [model.decode(reply[len(start["reply"]) :]) for reply, start in zip(own, starts, strict=True)]
        loops = fmean(ends_in_loop(model.decode(reply)) for reply in own)
        pairs = fmean(repeated_pair_share(text, before) for text, before in zip(texts, begun, strict=True))
        losses = [loss for loss in new_text_losses(model, begun, texts) if loss is not None]
        loss = fmean(losses) if losses else 0.0
        unfinished = fmean(model.is_chat and reply[-1] not in model.end_tokens for reply in own)
        cost = loops + PAIRS_WEIGHT * pairs + LOSS_WEIGHT * loss + UNFINISHED_WEIGHT * unfinished
        trials.append(
            Trial(
                mix=mix.model_dump(exclude_defaults=True),
                loops=loops,
                repeated_pairs=pairs,
                loss=loss,
                cost=cost,
            )
        )
    return trials


def choose(trials: Sequence[Trial]) -> dict[Mode, Mix]:
    """The best candidate of each mode. An edit that does no better than no remedy is left out."""
    costs = {Mix.model_validate(trial["mix"]): trial["cost"] for trial in trials}
    pairs = {Mix.model_validate(trial["mix"]): trial["repeated_pairs"] for trial in trials}

    def best_of(mixes: Sequence[Mix], noise: float) -> Mix:
        """Of the candidates that the cost cannot tell apart, the one that repeats itself least."""
        least = min(costs[mix] for mix in mixes)
        return min((mix for mix in mixes if costs[mix] <= least + noise), key=pairs.__getitem__)

    noises = {"on": NOISE, "deactivate": EDIT_NOISE}
    best = {mode: best_of(mixes, noises.get(mode, 0)) for mode, mixes in CANDIDATES.items()}
    return {mode: mix for mode, mix in best.items() if mix.backstop or costs[mix] < costs[Mix()]}


def all_mixes() -> list[Mix]:
    return [Mix(), *dict.fromkeys(mix for mixes in CANDIDATES.values() for mix in mixes)]

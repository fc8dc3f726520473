"""Chooses each mode's strengths by measurement, on loops that no edit was fitted to."""

import math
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
    # The edit on top of either backstop.
    "on": [
        *_BACKSTOPS,
        *(mix.model_copy(update={"features": 0.5}) for mix in _BACKSTOPS),
        GENTLE_BACKSTOP.model_copy(update={"features": 0.25}),
    ],
    "backstop": _BACKSTOPS,
    "deactivate": [Mix(features=0.85), Mix(features=1)],
    "steer": [Mix(steering=1), Mix(steering=1.3)],
    "probe": [Mix(probe=1), Mix(probe=1.5)],
}
# A reworded loop shows in the pairs and junk in the loss, so neither passes for a rescue.
PAIRS_WEIGHT, LOSS_WEIGHT = 0.6, 0.2
JUNK = 1.0  # Text whose loss exceeds the backstop's by more is junk, and a further 1 costs as much as a loop.
COARSE, COARSE_COST = 1.1, 0.05  # Over this many times the gentle backstop's loss, a mix must earn its place.
NOISE = 0.02  # Of the cost, over a few dozen replies. One more looping reply exceeds it.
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
    tried = {Mix.model_validate(trial["mix"]): trial for trial in trials}
    fluent = max(tried[mix]["loss"] for mix in _BACKSTOPS) or math.inf  # 0 if they wrote nothing new.
    gentle = tried[GENTLE_BACKSTOP]["loss"] or math.inf
    costs = {
        mix: trial["cost"]
        + COARSE_COST * (trial["loss"] > COARSE * gentle)
        + max(trial["loss"] - fluent - JUNK, 0)
        for mix, trial in tried.items()
    }

    def cost(mix: Mix) -> float:
        """A tie with the backstop alone goes to the mix that has the edit."""
        return costs[mix] - NOISE * mix.edits_stream

    best = {mode: min(mixes, key=cost) for mode, mixes in CANDIDATES.items()}
    return {mode: mix for mode, mix in best.items() if mix.backstop or costs[mix] < costs[Mix()]}


def all_mixes() -> list[Mix]:
    return [Mix(), *dict.fromkeys(mix for mixes in CANDIDATES.values() for mix in mixes)]

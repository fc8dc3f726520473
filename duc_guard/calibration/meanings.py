"""What a feature means: where it fires hardest, and which tokens it promotes."""

from collections.abc import Sequence
from itertools import accumulate
from typing import TypedDict
from urllib.parse import quote

import torch
from torch import Tensor

from duc_guard.calibration.corpus import Sample
from duc_guard.calibration.groundwork import Groundwork
from duc_guard.calibration.model import LanguageModel
from duc_guard.calibration.saes import Dictionary
from duc_guard.guard.stream import on_stream

CONTEXTS = 3
BEFORE, AFTER = 10, 3  # Tokens around the one that fires.
PROMOTED = 6


class Context(TypedDict):
    before: str
    token: str
    after: str
    activation: float


class Meaning(TypedDict):
    layer: int
    feature: int
    contexts: list[Context]
    promotes: list[str]
    link: str | None


def describe(
    run: Groundwork,
    dictionaries: Sequence[Dictionary],
    features: Sequence[Sequence[int]],
    samples: Sequence[Sample],
) -> list[Meaning]:
    """The meanings of each dictionary's `features`, with contexts from the replies of `samples` alone."""
    model = run.model

    def work(_: object) -> list[Meaning]:
        activations = run.activations(samples, [dictionary["edit"].layer for dictionary in dictionaries])
        meanings = []
        for dictionary, ids in zip(dictionaries, features, strict=True):
            if not ids:
                continue
            edit = dictionary["edit"].keep(torch.tensor(ids)).copy_to(model.device, torch.float32)
            values = torch.cat([edit.activations(stream) for _, stream in activations.chunks(edit.layer)])
            meanings += [
                Meaning(
                    layer=edit.layer,
                    feature=feature,
                    contexts=_top_contexts(model, samples, column),
                    promotes=promotes,
                    link=_link(run, edit.layer, feature),
                )
                for feature, column, promotes in zip(
                    ids, values.T.cpu(), promoted_tokens(model, edit.decoder), strict=True
                )
            ]
        activations.discard()
        return meanings

    return run.stages.run("Describing features", [features, samples], work)


@torch.no_grad()
def promoted_tokens(model: LanguageModel, directions: Tensor) -> list[list[str]]:
    """The logit lens. Taking away the opposite direction's logits cancels the final norm's bias."""
    both = torch.cat([directions, -directions])[:, None]
    with on_stream(model.blocks, len(model.blocks), lambda stream: both.to(stream)):
        logits = model.network(input_ids=model.pad([[0]] * len(both))[0], use_cache=False).logits[:, 0]
    along, against = logits[:, : len(model.tokenizer)].float().chunk(2)
    best = (along - against).topk(PROMOTED).indices.tolist()
    return [[model.tokenizer.decode([token]) for token in row] for row in best]


def _top_contexts(model: LanguageModel, samples: Sequence[Sample], values: Tensor) -> list[Context]:
    """At most one from each reply, or a loop would supply them all."""
    per_reply = values.split([len(sample["reply"]) for sample in samples])
    contexts = []
    for index in torch.stack([each.max() for each in per_reply]).argsort(descending=True)[:CONTEXTS].tolist():
        reply, at = samples[index]["reply"], int(per_reply[index].argmax())
        if (activation := float(per_reply[index][at])) > 0:
            parts = reply[max(at - BEFORE, 0) : at], reply[at : at + 1], reply[at + 1 : at + 1 + AFTER]
            # Decoded as growing prefixes, since a token alone can lose its leading space.
            before, through, whole = map(model.decode, accumulate(parts))
            token, after = through[len(before) :], whole[len(through) :]
            contexts.append(Context(before=before, token=token, after=after, activation=activation))
    return contexts


def _link(run: Groundwork, layer: int, feature: int) -> str | None:
    name = run.pretrained and run.pretrained.neuronpedia.get(run.pretrained.ids[layer])
    return f"https://www.neuronpedia.org/{quote(str(name))}/{feature}" if name else None

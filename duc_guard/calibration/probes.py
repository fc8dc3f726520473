"""Previous-token probes, and the test of whether the model copies by what they read.

This follows Feucht, Wallace and Bau, "Inducing Induction in Llama via Linear Probe Interventions".
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from typing import Any, NamedTuple, TypedDict

import torch
from torch import Tensor
from torch.nn import functional

from duc_guard.calibration.activations import Activations
from duc_guard.calibration.learners import Subspace
from duc_guard.calibration.model import LanguageModel
from duc_guard.guard.stream import on_stream

CLASSES = 1024  # The commonest previous tokens; rarer ones have too few examples to learn.
STEPS, BATCH, RATE = 120, 512, 0.01
SEQUENCE = 12


class Probe(TypedDict):
    layer: int
    directions: Tensor  # Right singular vectors, strongest first.
    accuracy: float  # On rows that it did not train on.


def train_probe(activations: Activations, layer: int, seed: int, steps: int = STEPS) -> Probe:
    """A linear map without bias from the stream to the previous token, trained by cross-entropy."""
    _, classes, counts = activations.previous_tokens.unique(return_inverse=True, return_counts=True)
    labels = counts.argsort(descending=True, stable=True).argsort()[classes]
    rows = (labels < CLASSES).nonzero()[:, 0]
    training, held_out = rows[: -len(rows) // 10], rows[-len(rows) // 10 :][:4096]
    generator = torch.Generator().manual_seed(seed)
    # Rare tokens are drawn more often, or the subspace would hold little but punctuation.
    chances = counts[classes[training]].float().rsqrt()
    draws = torch.multinomial(chances, steps * BATCH, replacement=True, generator=generator)

    sample = activations.rows(layer, training[draws[:4096]])
    scale = sample.std(0).median()
    weight = torch.zeros((CLASSES, sample.shape[1]), device=sample.device, requires_grad=True)
    optimiser = torch.optim.AdamW([weight], RATE, weight_decay=0.1)
    mean = sample.mean(0)
    for batch in training[draws].split(BATCH):
        with torch.autocast(sample.device.type, torch.bfloat16):
            logits = functional.linear((activations.rows(layer, batch) - mean) / scale, weight)
        optimiser.zero_grad()
        functional.cross_entropy(logits.float(), labels[batch].to(sample.device)).backward()
        optimiser.step()
    with torch.no_grad():
        guesses = functional.linear(activations.rows(layer, held_out) - mean, weight).argmax(1).cpu()
        directions = torch.linalg.svd(weight - weight.mean(0), full_matrices=False).Vh
    return Probe(
        layer=layer, directions=directions, accuracy=float((guesses == labels[held_out]).float().mean())
    )


def subspace(probe: Probe, rank: int, activations: Activations) -> Subspace:
    basis = probe["directions"][:rank]
    coordinates = next(activations.batches(probe["layer"], 4096, 0)).cpu() @ basis.cpu().T
    return Subspace(layer=probe["layer"], basis=basis, mean=coordinates.mean(0), spread=coordinates.std(0))


class CopyTask(NamedTuple):
    """Sequences `… E F \\n … E`, where copying gives F. `base` ends with the source's cue in place of E."""

    source: Tensor
    base: Tensor
    answers: Tensor  # The base's F.
    position: int  # Of F.


def copy_task(
    model: LanguageModel, examples: int, seed: int, length: int = SEQUENCE, endings: Tensor | None = None
) -> CopyTask:
    """Random word tokens; `endings`, [examples, tokens], replace the end of each source sequence."""
    kinds = model.vocabulary.kinds
    words = (kinds.word & ~kinds.glued).nonzero()[:, 0]
    generator = torch.Generator().manual_seed(seed)
    source, base = words[torch.randint(len(words), (2, examples, length), generator=generator)]
    if endings is not None:
        source[:, -endings.shape[1] :] = endings
    newline = model.tokenizer.encode("\n", add_special_tokens=False)[-1]
    gap = torch.full((examples, 1), newline)
    start = torch.full((examples, 1), model.tokenizer.bos_token_id or newline)
    return CopyTask(
        source=torch.cat([start, source], 1).to(model.device),
        base=torch.cat([start, base, gap, base[:, :-2], source[:, -2:-1]], 1).to(model.device),
        answers=base[:, -1].to(model.device),
        position=length,
    )


def _accuracy(model: LanguageModel, tokens: Tensor, answers: Tensor, cache: Any = None) -> float:
    output = model.network(
        input_ids=tokens, past_key_values=cache, use_cache=cache is not None, logits_to_keep=1
    )
    return float((output.logits[:, -1].argmax(1).to(model.device) == answers).float().mean())


@torch.no_grad()
def copy_accuracy(model: LanguageModel, task: CopyTask, intact: bool = False) -> float:
    """With no swap. `intact` gives the base its own E back."""
    tokens = task.base.clone()
    if intact:
        tokens[:, -1] = tokens[:, task.position - 1]
    return _accuracy(model, tokens, task.answers)


def swap(base: Tensor, source: Tensor, basis: Tensor) -> Tensor:
    """h = AAᵀs + (I - AAᵀ)b, where `basis` is Aᵀ."""
    return base + (source - base) @ basis.T @ basis


class Swaps:
    """Copying after a swap at F. The tokens before F and the blocks below the swap are run only once."""

    @torch.no_grad()
    def __init__(self, model: LanguageModel, task: CopyTask) -> None:
        self._model, self._answers, self._tokens = model, task.answers, task.base[:, task.position :]
        with _block_outputs(model) as outputs:
            model.network(input_ids=task.source, use_cache=False, logits_to_keep=1)
        self._sources = [_stream(output)[:, task.position].float() for output in outputs]
        prefix = task.base[:, : task.position]
        self._cache = model.network(input_ids=prefix, use_cache=True, logits_to_keep=1).past_key_values
        with _block_outputs(model) as self._outputs:
            _accuracy(model, self._tokens, self._answers, deepcopy(self._cache))

    @torch.no_grad()
    def accuracy(self, layer: int, basis: Tensor) -> float:
        def edit(stream: Tensor) -> Tensor:
            swapped = swap(stream[:, 0].float(), self._sources[layer - 1], basis.to(stream.device))
            return torch.cat([swapped[:, None].to(stream), stream[:, 1:]], 1)

        model = self._model
        with ExitStack() as changes:
            for block, output in zip(model.blocks[:layer], self._outputs, strict=False):
                changes.callback(setattr, block, "forward", block.forward)
                block.forward = lambda *_, output=output, **__: output
            changes.enter_context(on_stream(model.blocks, layer, edit))
            return _accuracy(model, self._tokens, self._answers, deepcopy(self._cache))


@contextmanager
def _block_outputs(model: LanguageModel) -> Iterator[list[Any]]:
    outputs: list[Any] = []
    with ExitStack() as hooks:
        for block in model.blocks:
            hooks.enter_context(block.register_forward_hook(lambda _, __, output: outputs.append(output)))
        yield outputs


def _stream(output: Any) -> Tensor:
    stream: Tensor = output[0] if isinstance(output, tuple) else output
    return stream
